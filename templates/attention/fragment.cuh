// How a warp holds 16 rows of a product. mma.sync and wgmma agree on this.
#pragma once
#include "ptx/fp8.cuh"
#include "ptx/math.cuh"

// A thread has two rows, 8 apart, and in each of them 2 of every 8 columns. The 4 threads of a quad share their rows.
DEVICE int fragment_row(int r) { return threadIdx.x % 32 / 4 + 8 * r; }
DEVICE int quad_lane() { return threadIdx.x % 4; }

// A thread's c-th value of row r is in register `fragment_index(r, c)` and column `2 * quad_lane() + column_offset(c)`.
DEVICE constexpr int fragment_index(int r, int c) { return c / 2 * 4 + 2 * r + c % 2; }
DEVICE constexpr int column_offset(int c) { return c / 2 * 8 + c % 2; }

// A bit for each of a thread's first VALUES in a row, up to 32.
template <int VALUES> struct FragmentBits {
  static constexpr int COUNT = VALUES < 32 ? VALUES : 32;
  DEVICE static int index_of_bit(int bit) { return column_offset(bit); }

  DEVICE static u32 below(int bound) {
    const u32 columns = max(0, min(bound, column_offset(32)));
    return __funnelshift_lc(~0u, 0, columns / 8 * 2 + min(columns % 8, 2u));
  }
};

DEVICE float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
  return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

DEVICE float quad_sum(float x) {
  x += __shfl_xor_sync(ALL_LANES, x, 1);
  return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

// Trades words within a quad, so that lane i gets word i of every lane.
DEVICE void transpose_in_quad(u32 (&words)[4]) {
  UNROLL for (int bit = 1; bit <= 2; bit *= 2) {
    const bool upper = quad_lane() & bit;
    UNROLL for (int low = 0; low < 4; ++low) {
      if (low & bit) continue;
      const u32 got = __shfl_xor_sync(ALL_LANES, upper ? words[low] : words[low | bit], bit);
      words[low] = upper ? got : words[low];
      words[low | bit] = upper ? words[low | bit] : got;
    }
  }
}

// A score in row r stands for the logit `score * scale[r] + offset[r]`, in base 2.
struct ToLog2 {
  float scale[2];
  float offset[2] = {-0.0f, -0.0f};
};

// The registers that a tile's weights take as the left operand of the value product.
constexpr int WEIGHT_WORDS = KEYS / 2 * ValueType::BITS / 32;

template <int WORDS> DEVICE void to_operand(u32 (&words)[WORDS], const float* weights) {
  if constexpr (FP8_PRODUCTS) {
    UNROLL for (int i = 0; i < WORDS; ++i) {
      const float* four = weights + fragment_index(i % 2, i / 2 * 4);
      words[i] = pack_e4m3(four[0], four[1]) | u32{pack_e4m3(four[4], four[5])} << 16;
    }
  } else {
    UNROLL for (int i = 0; i < WORDS; ++i) words[i] = pack<ValueType>(weights[2 * i], weights[2 * i + 1]);
  }
}
