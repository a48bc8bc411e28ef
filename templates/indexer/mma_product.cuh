// dots = K Q', for a warp's 16 keys and the COLUMNS rows of Q from `first_row`.
#pragma once
#include "indexer/operands.cuh"
#include "ptx/matrix.cuh"
#include "ptx/mma.cuh"

DEVICE void publish_queries() {}

template <class Work>
DEVICE void multiply(float (&dots)[COLUMNS / 2], const Keys& keys, QueryTile queries, int first_row, Work meanwhile) {
  const int lane = threadIdx.x % 32;
  meanwhile();
  UNROLL for (float& dot : dots) dot = 0;
  UNROLL for (int slice = 0; slice < SLICES; ++slice) {
    const u32 own = queries.at(first_row + lane / 16 * 8 + lane % 8, 32 * slice + lane / 8 % 2 * 16);
    UNROLL for (int column = 0; column < COLUMNS; column += 16) {
      u32 q[4];
      load_matrices(q, own + column * PANEL_WIDTH);
      mma<OperandType>(dots + column / 2, keys.slices[slice], q);
      mma<OperandType>(dots + column / 2 + 4, keys.slices[slice], q + 2);
    }
  }
}
