// Each warp passes its own keys of every tile, as the cache stores them, through a ring of its own.
#pragma once
#include "attention/cursor.cuh"
#include "attention/draw.cuh"

constexpr int WARPS = THREADS / 32;
constexpr int WARP_KEYS = KEYS / WARPS;
constexpr bool BLOCK_SCALED = SAME<CacheType, NVFP4>;

struct Shared {
  u8 warps[WARPS][WARP_BYTES];  // a ring while an item runs, and the warp's result at its end
  Mailbox<2> mailbox;           // some warps may still be writing the results of the last item
};
static_assert(sizeof(Shared) <= SHARED_BYTES && STAGES * WARP_KEYS * ROW_STRIDE <= WARP_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

// A row is whole slices of 32 bytes, padded with zeros, and then its block scales. ROW_STRIDE is an odd multiple of 16,
// so ldmatrix meets no bank conflict.
template <int CHANNELS>
struct StoredRows {
  static constexpr int BYTES = CHANNELS * CacheType::BITS / 8;
  static constexpr int SLICES = ceil_div(BYTES, 32);
  u32 base;

  DEVICE u32 at(int key, int byte) const { return base + key * ROW_STRIDE + byte; }
  DEVICE u32 scale(int key, int block) const { return load_shared<u8>(at(key, 32 * SLICES + block)); }

  DEVICE void fetch(const TileSource& source, const CacheView& codes, const CacheView& scales) const {
    const int first = team() % 4 * TEAM_KEYS;
    gather<BYTES, 32 * SLICES>(source, codes, [&](int key, int byte) { return at(first + key, byte); });
    if constexpr (BLOCK_SCALED) {
      gather<CHANNELS / 16, 4 * SLICES>(source, scales,
                                        [&](int key, int block) { return at(first + key, 32 * SLICES + block); });
    }
  }
};

using StoredKeys = StoredRows<HEAD_DIM>;
using StoredValues = StoredRows<V_DIM>;

class Ring {
 public:
  DEVICE Ring(const AttentionParams& params, const WorkItem& item, int warp)
      : p(params), cursor(params, item), base(shared_address(shared().warps[warp])) {
    UNROLL for (int turn = 0; turn < AHEAD; ++turn) fetch(TileCursor::is_keys(turn), turn);
  }

  // Each waits for the warp's next rows, which stay valid until the other is called.
  DEVICE StoredKeys next_keys() { return {next(0)}; }
  DEVICE StoredValues next_values() { return {next(1)}; }

 private:
  static constexpr int AHEAD = STAGES - 1;

  DEVICE u32 buffer(int index) const { return base + index * WARP_KEYS * ROW_STRIDE; }

  DEVICE u32 next(int turn) {
    const u32 landed = buffer(stage);
    wait_for_copies<AHEAD - 1>();
    __syncwarp();
    fetch(TileCursor::is_keys(turn + AHEAD), stage == 0 ? STAGES - 1 : stage - 1);
    stage = stage + 1 == STAGES ? 0 : stage + 1;
    return landed;
  }

  DEVICE void fetch(bool is_keys, int into) {
    cursor.fetch(is_keys, [&](const TileSource& source) {
      if (is_keys) {
        StoredKeys{buffer(into)}.fetch(source, p.k, p.k_block_scales);
      } else {
        StoredValues{buffer(into)}.fetch(source, p.v, p.v_block_scales);
      }
    });
  }

  const AttentionParams& p;
  TileCursor cursor;
  const u32 base;
  int stage = 0;
};
