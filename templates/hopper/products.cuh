// The two products of attention, as wgmma instructions over operand tiles.
#pragma once
#include "attention/fragment.cuh"
#include "attention/tile.cuh"
#include "ptx/wgmma_shapes.cuh"

// Describes a swizzled tile to wgmma. Groups of 8 rows lie 1024 bytes apart, and panels `panel_bytes`.
struct Descriptor {
  u32 low;

  DEVICE explicit Descriptor(u32 address, u32 panel_bytes = 16) : low(panel_bytes / 16 << 16 | address / 16 % 0x4000) {}

  // The tile from `offset` bytes on.
  DEVICE u64 at(u32 offset) const {
    constexpr u64 SWIZZLE_128 = u64{1} << 62;
    return SWIZZLE_128 | u64{8 * PANEL_WIDTH / 16} << 32 | (low + offset / 16);
  }
};

// Where the i-th 32 bytes of a tile's rows start.
template <int TILE_ROWS> DEVICE constexpr u32 slice_offset(int i) {
  return i / 4 * Tile<TILE_ROWS>::PANEL_BYTES + i % 4 * 32;
}

// scores = Q K'
template <int N> DEVICE void start_scores_from_registers(float (&scores)[N], const u32* queries, KeyTile keys) {
  const Descriptor k(keys.base);
  wgmma_fence();
  UNROLL for (int i = 0; i < QK_SLICES; ++i) {
    wgmma<false>(OperandType{}, scores, queries + 4 * i, k.at(slice_offset<KEYS>(i)), i > 0);
  }
  wgmma_commit();
}

// scores = Q K', with 64 rows of Q in shared memory.
template <int N> DEVICE void start_scores(float (&scores)[N], QueryTile queries, int first_row, KeyTile keys) {
  const Descriptor q(afresh(queries.base + first_row * PANEL_WIDTH));
  const Descriptor k(keys.base);
  wgmma_fence();
  UNROLL for (int i = 0; i < QK_SLICES; ++i) {
    wgmma<false>(OperandType{}, scores, q.at(slice_offset<ROWS>(i)), k.at(slice_offset<KEYS>(i)), i > 0);
  }
  wgmma_commit();
}

// out = weights V, or out += weights V, over the COLUMNS of V from `first_column`.
DEVICE void start_values(float (&out)[COLUMNS / 2], const u32* weights, KeyTile values, int first_column,
                         bool accumulate) {
  constexpr bool ROWS_ARE_KEYS = !FP8_PRODUCTS;  // the producer transposes FP8 values
  const Descriptor v(values.base + first_column / 64 * KeyTile::PANEL_BYTES, KeyTile::PANEL_BYTES);
  pin(out);
  wgmma_fence();
  UNROLL for (int i = 0; i < WEIGHT_WORDS / 4; ++i) {
    const u64 slice = v.at(ROWS_ARE_KEYS ? 16 * i * PANEL_WIDTH : 32 * i);
    wgmma<ROWS_ARE_KEYS>(ValueType{}, out, weights + 4 * i, slice, accumulate || i > 0);
  }
  wgmma_commit();
}
