// The two products of attention, as mma.sync instructions. A warp has BANDS bands of 16 rows, which share each B.
#pragma once
#include "attention/tile.cuh"
#include "ptx/matrix.cuh"
#include "ptx/mma.cuh"

// scores = Q K'
DEVICE void multiply_keys(float (&scores)[BANDS][KEYS / 2], QueryTile queries, int warp_row, KeyTile keys) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int band = 0; band < BANDS; ++band) { UNROLL for (int i = 0; i < KEYS / 2; ++i) scores[band][i] = 0; }
  UNROLL for (int slice = 0; slice < QK_SLICES; ++slice) {
    u32 q[BANDS][4];
    UNROLL for (int band = 0; band < BANDS; ++band) {
      load_matrices(q[band], queries.at(lane % 16, 32 * slice + lane / 16 * 16) + (warp_row + 16 * band) * PANEL_WIDTH);
    }
    UNROLL for (int key = 0; key < KEYS; key += 16) {
      u32 k[4];
      load_matrices(k, keys.at(lane / 16 * 8 + lane % 8, 32 * slice + lane / 8 % 2 * 16) + key * PANEL_WIDTH);
      UNROLL for (int band = 0; band < BANDS; ++band) {
        mma<OperandType>(scores[band] + key / 2, q[band], k);
        mma<OperandType>(scores[band] + key / 2 + 4, q[band], k + 2);
      }
    }
  }
}

// out += weights V, over the COLUMNS of V from `first_column`.
DEVICE void multiply_values(float (&out)[BANDS][COLUMNS / 2], const u32 (&weights)[BANDS][KEYS / 4], KeyTile values,
                            int first_column) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int key = 0; key < KEYS; key += 16) {
    UNROLL for (int column = 0; column < COLUMNS; column += 16) {
      u32 v[4];
      const int byte = 2 * (first_column + column) + lane / 16 * 16;
      load_matrices_transposed(v, values.at(lane % 16, byte) + key * PANEL_WIDTH);
      UNROLL for (int band = 0; band < BANDS; ++band) {
        mma<ValueType>(out[band] + column / 2, weights[band] + key / 4, v);
        mma<ValueType>(out[band] + column / 2 + 4, weights[band] + key / 4, v + 2);
      }
    }
  }
}
