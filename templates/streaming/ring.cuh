// Each warp passes its own keys of every tile, as the cache stores them, through a ring of its own.
#pragma once
#include "attention/cursor.cuh"
#include "attention/draw.cuh"
#include FORMAT

constexpr int WARPS = THREADS / 32;
constexpr int WARP_KEYS = KEYS / WARPS;

struct Shared {
  u8 warps[WARPS][WARP_BYTES];  // a ring while an item runs, and the warp's result at its end
  Mailbox<2> mailbox;           // some warps may still be writing the results of the last item
};
static_assert(sizeof(Shared) <= SHARED_BYTES && STAGES * WARP_KEYS * ROW_STRIDE <= WARP_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

// A row is whole slices of 32 bytes, padded with zeros, and then its block scales. ROW_STRIDE is an odd multiple of 16,
// so ldmatrix meets no bank conflict.
template <int CHANNELS> struct StoredRows {
  static constexpr int BYTES = Format::code_bytes(CHANNELS);
  static constexpr int SLICES = ceil_div(BYTES, 32);
  u32 base;

  DEVICE u32 at(int key, int byte) const { return base + key * ROW_STRIDE + byte; }
  DEVICE SharedRow row(int key) const { return {at(key, 0), at(key, 32 * SLICES)}; }

  DEVICE void fetch(const TileSource& source, const CacheView& codes, const CacheView& scales) const {
    const int first = team() % 4 * TEAM_KEYS;
    gather<BYTES, 32 * SLICES>(source, codes, [&](int key, int byte) { return at(first + key, byte); });
    if constexpr (Format::BLOCK_SCALED) {
      constexpr int PADDED = Format::scale_bytes(16 * SLICES * Format::PACKING);
      gather<Format::scale_bytes(CHANNELS), PADDED>(source, scales,
                                                    [&](int key, int byte) { return row(first + key).scales + byte; });
    }
  }
};

using StoredKeys = StoredRows<HEAD_DIM>;
using StoredValues = StoredRows<V_DIM>;

class Ring {
 public:
  DEVICE Ring(const AttentionParams& params, const WorkItem& item, int warp)
      : p(params), cursor(params, item), base(shared_address(shared().warps[warp])) {
    UNROLL for (int n = 0; n < AHEAD; ++n) fetch(TileCursor::is_keys(n), n);
  }

  // Each waits for the warp's next rows, which stay valid until the other is called.
  DEVICE StoredKeys next_keys() { return {next(0)}; }
  DEVICE StoredValues next_values() { return {next(1)}; }

 private:
  static constexpr int AHEAD = STAGES - 1;

  DEVICE u32 buffer(int index) const { return base + index * WARP_KEYS * ROW_STRIDE; }

  DEVICE u32 next(int n) {
    const u32 landed = buffer(stage);
    wait_for_copies<AHEAD - 1>();
    __syncwarp();
    fetch(TileCursor::is_keys(n + AHEAD), stage == 0 ? STAGES - 1 : stage - 1);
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
