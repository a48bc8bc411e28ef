// The tiles of an item, K and V in turn and last keys first, pass through a ring of STAGES buffers.
#pragma once
#include "attention/prepare.cuh"

struct Shared {
  u8 queries[QUERY_BYTES];
  u8 tiles[OPERAND_BYTES + STAGES * STAGE_BYTES];  // a quantised cache has one K and one V tile before the ring
  WorkItem items[2];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

class Pipeline {
 public:
  DEVICE Pipeline(const AttentionParams& params, const WorkItem& own_item)
      : p(params), item(own_item), fetch_step(item.steps.end - 1) {
    find(true);
    UNROLL for (int job = 0; job < AHEAD; ++job) fetch(job_is_keys(job), job);
  }

  // Waits for the next tile, which is K or V of that tile index. It stays valid until the next call.
  DEVICE KeyTile next(bool is_keys, int tile) {
    const u32 landing = buffer(stage);
    const KeyTile operand{WIDENED ? shared_address(shared().tiles) + (is_keys ? 0 : KEY_BYTES) : landing};
    wait_for_copies<AHEAD - 1>();
    if constexpr (WIDENED && SHARED_KV) __syncthreads();
    prepare_tile(operand, landing, is_keys, tile);
    __syncthreads();

    const int previous = stage == 0 ? STAGES - 1 : stage - 1;
    fetch(job_is_keys(AHEAD + !is_keys), WIDENED ? stage : previous);
    stage = stage + 1 == STAGES ? 0 : stage + 1;
    return operand;
  }

 private:
  // Tiles in flight. A staged tile frees its buffer as soon as it has been widened.
  static constexpr int AHEAD = WIDENED ? STAGES : STAGES - 1;

  DEVICE static constexpr bool job_is_keys(int job) { return SHARED_KV || job % 2 == 0; }
  DEVICE static u32 buffer(int index) { return shared_address(shared().tiles) + OPERAND_BYTES + index * STAGE_BYTES; }

  DEVICE void find(bool is_keys) {
    if (fetch_step < item.steps.begin) return;
    source = locate(item, is_keys ? p.batch.k_table : p.batch.v_table, tile_of(item.steps, fetch_step));
  }

  DEVICE void fetch(bool is_keys, int into) {
    if (fetch_step >= item.steps.begin) fetch_tile(p, source, is_keys, buffer(into));
    commit_copies();
    if (SHARED_KV || !is_keys) --fetch_step;
    find(SHARED_KV || !is_keys);
  }

  const AttentionParams& p;
  const WorkItem& item;
  int fetch_step;
  int stage = 0;
  TileSource source;
};
