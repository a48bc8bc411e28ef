// How a warp holds 16 rows of a product. mma.sync and wgmma agree on this.
#pragma once
#include "ptx/math.cuh"

// A thread has two rows, 8 apart, and in each of them 2 of every 8 columns. The 4 threads of a quad share their rows.
DEVICE int fragment_row(int r) { return threadIdx.x % 32 / 4 + 8 * r; }
DEVICE int quad_lane() { return threadIdx.x % 4; }

// A thread's c-th value of row r is in register `fragment_index(r, c)` and column `2 * quad_lane() + column_offset(c)`.
DEVICE constexpr int fragment_index(int r, int c) { return c / 2 * 4 + 2 * r + c % 2; }
DEVICE constexpr int column_offset(int c) { return c / 2 * 8 + c % 2; }

DEVICE float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
  return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

DEVICE float quad_sum(float x) {
  x += __shfl_xor_sync(ALL_LANES, x, 1);
  return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

// Rounds a product to the left operand of the next one.
template <class T, int N>
DEVICE void to_operand(u32 (&operand)[N / 2], const float (&values)[N]) {
  UNROLL for (int i = 0; i < N / 2; ++i) operand[i] = pack<T>(values[2 * i], values[2 * i + 1]);
}
