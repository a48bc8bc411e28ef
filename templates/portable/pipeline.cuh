// The tiles of an item pass through a ring of STAGES buffers.
#pragma once
#include "attention/cursor.cuh"
#include "attention/draw.cuh"
#include "attention/prepare.cuh"

struct Shared {
  u8 queries[QUERY_BYTES];
  u8 tiles[OPERAND_BYTES + STAGES * STAGE_BYTES];  // a quantised cache has one K and one V tile before the ring
  Mailbox<2> mailbox;                              // some warps may still be writing the results of the last item
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

class Pipeline {
 public:
  DEVICE Pipeline(const AttentionParams& params, const WorkItem& item) : p(params), cursor(params, item) {
    UNROLL for (int n = 0; n < AHEAD; ++n) fetch(TileCursor::is_keys(n), n);
  }

  // Waits for the next tile, which is K or V of that step. It stays valid until the next call.
  DEVICE KeyTile next(bool is_keys, const Step& step) {
    const u32 landing = buffer(stage);
    const KeyTile operand{WIDENED ? shared_address(shared().tiles) + (is_keys ? 0 : KEY_BYTES) : landing};
    wait_for_copies<AHEAD - 1>();
    if constexpr (WIDENED && SHARED_KV) __syncthreads();
    prepare_tile(operand, landing, is_keys, step.key(0));
    __syncthreads();

    const int previous = stage == 0 ? STAGES - 1 : stage - 1;
    fetch(TileCursor::is_keys(AHEAD + !is_keys), WIDENED ? stage : previous);
    stage = stage + 1 == STAGES ? 0 : stage + 1;
    return operand;
  }

 private:
  // Tiles in flight. A staged tile frees its buffer as soon as it has been widened.
  static constexpr int AHEAD = WIDENED ? STAGES : STAGES - 1;

  DEVICE static u32 buffer(int index) { return shared_address(shared().tiles) + OPERAND_BYTES + index * STAGE_BYTES; }

  DEVICE void fetch(bool is_keys, int into) {
    cursor.fetch(is_keys, [&](const TileSource& source) { fetch_tile(p, source, is_keys, buffer(into)); });
  }

  const AttentionParams& p;
  TileCursor cursor;
  int stage = 0;
};
