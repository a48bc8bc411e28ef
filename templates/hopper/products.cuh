// The two products of attention, as wgmma instructions over operand tiles.
#pragma once
#include "attention/fragment.cuh"
#include "attention/tile.cuh"
#include "hopper/descriptor.cuh"
#include "ptx/wgmma_shapes.cuh"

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
template <int N, int WORDS>
DEVICE void start_values(float (&out)[N], u32 (&weights)[WORDS], KeyTile values, int first_column, bool accumulate) {
  constexpr bool ROWS_ARE_KEYS = !FP8_PRODUCTS;  // the producer transposes FP8 values
  const Descriptor v(values.base + first_column / 64 * KeyTile::PANEL_BYTES, KeyTile::PANEL_BYTES);
  if constexpr (!WIDE) pin(out);
  wgmma_fence();
  UNROLL for (int i = 0; i < WORDS / 4; ++i) {
    const u64 slice = v.at(ROWS_ARE_KEYS ? 16 * i * PANEL_WIDTH : slice_offset<V_DIM>(i));
    wgmma<ROWS_ARE_KEYS>(ValueType{}, out, weights + 4 * i, slice, accumulate || i > 0);
  }
  wgmma_commit();
}
