// A quantised tile lands in a staging slot, and the team that fetched each row widens it into the operand tile.
#pragma once
#include "attention/paging.cuh"
#include "attention/widen.cuh"

// A team's part of a slot: its rows of codes, then their block scales. TEAM_SLOT_BYTES spreads teams over the banks.
template <int CHANNELS>
struct StagedRows {
  static constexpr bool BLOCK_SCALED = SAME<CacheType, NVFP4>;
  static constexpr int CODE_BYTES = CHANNELS * CacheType::BITS / 8;
  static constexpr int SCALE_BYTES = BLOCK_SCALED ? CHANNELS / 16 : 0;
  static constexpr int SCALES_START = round_up(TEAM_KEYS * CODE_BYTES, 16);
  static_assert(SCALES_START + TEAM_KEYS * SCALE_BYTES <= TEAM_SLOT_BYTES);
  u32 base;

  DEVICE explicit StagedRows(u32 slot) : base(slot + team() * TEAM_SLOT_BYTES) {}
  DEVICE u32 code(int key, int byte) const { return base + key * CODE_BYTES + byte; }
  DEVICE u32 scale(int key, int block) const { return base + SCALES_START + key * SCALE_BYTES + block; }

  DEVICE void fetch(const TileSource& source, const CacheView& codes, const CacheView& scales) const {
    gather<CODE_BYTES>(source, codes, [&](int key, int byte) { return code(key, byte); });
    if constexpr (BLOCK_SCALED) gather<SCALE_BYTES>(source, scales, [&](int key, int b) { return scale(key, b); });
  }

  // A thread takes 8 channels of each row at a time. It reads before it writes, so that the reads overlap.
  template <class To>
  DEVICE void widen_into(KeyTile tile) const {
    constexpr int CHUNKS = CHANNELS / 8;
    UNROLL for (int first = 0; first < round_up(CHUNKS, 2); first += 8) {
      const int chunk = first + team_member();
      if (chunk >= round_up(CHUNKS, 2)) continue;
      Vector<u32, 2> stored[TEAM_KEYS];
      UNROLL for (int key = 0; key < TEAM_KEYS; ++key) stored[key] =
          chunk < CHUNKS ? read(key, chunk) : Vector<u32, 2>{};
      UNROLL for (int key = 0; key < TEAM_KEYS; ++key) {
        const u32 to = tile.at(team() * TEAM_KEYS + key, 16 * chunk);
        if constexpr (BLOCK_SCALED) {
          store_shared(to, widen_nvfp4<To>(stored[key].at[0], stored[key].at[1]));
        } else {
          store_shared(to, widen(stored[key], CacheType{}, To{}));
        }
      }
    }
  }

  DEVICE Vector<u32, 2> read(int key, int chunk) const {
    if constexpr (BLOCK_SCALED)
      return {{load_shared<u32>(code(key, 4 * chunk)), load_shared<u8>(scale(key, chunk / 2))}};
    return load_shared<Vector<u32, 2>>(code(key, 8 * chunk));
  }
};

DEVICE void gather_staged(const AttentionParams& p, const TileSource& source, bool is_keys, u32 slot) {
  if (is_keys) {
    StagedRows<HEAD_DIM>(slot).fetch(source, p.k, p.k_block_scales);
  } else {
    StagedRows<V_DIM>(slot).fetch(source, p.v, p.v_block_scales);
  }
}

// Call it once this thread's copies to the slot have landed. The slot is free afterwards.
DEVICE void widen_staged(u32 slot, bool is_keys, KeyTile tile) {
  __syncwarp();
  if (is_keys) {
    StagedRows<HEAD_DIM>(slot).widen_into<OperandType>(tile);
  } else {
    StagedRows<V_DIM>(slot).widen_into<ValueType>(tile);
  }
  __syncwarp();
}
