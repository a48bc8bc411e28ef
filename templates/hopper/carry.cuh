// FP8 products accumulate with about 13 bits, so a long sum would swallow its later terms. Every few steps the
// accumulator is moved to a total in shared memory. What a total of 16 bits cannot hold stays in the accumulator.
#pragma once
#include "hopper/shared.cuh"
#include "ptx/math.cuh"
#include "ptx/wgmma.cuh"

struct Carry {
  static constexpr int WIDTH = 128 / CARRY_BITS, VECTORS = COLUMNS / 2 / WIDTH;
  using Totals = Vector<u32, 4>[VECTORS][THREADS - LOADERS];

  bool holds_sum = false;
  float shift[2];  // that the total is relative to

  DEVICE static bool is_due(int step) { return step % CARRY_STEPS == CARRY_STEPS - 1; }

  // The accumulator is relative to `shift_of_out`. Returns whether nothing is left in it.
  DEVICE bool take(float (&out)[COLUMNS / 2], const float* shift_of_out) {
    give_back(out, shift_of_out);
    if constexpr (MAXIMA_FIRST) pin(out);  // or ptxas holds some sums twice, and spills
    UNROLL for (int i = 0; i < VECTORS; ++i) total(i) = take_vector(out + WIDTH * i);
    UNROLL for (int r = 0; r < 2; ++r) shift[r] = shift_of_out[r];
    holds_sum = true;
    return CARRY_BITS == 32;
  }

  DEVICE void give_back(float (&out)[COLUMNS / 2], const float* shift_of_out) {
    if (!holds_sum) return;
    const float factor[2] = {fast_exp2(shift[0] - shift_of_out[0]), fast_exp2(shift[1] - shift_of_out[1])};
    UNROLL for (int i = 0; i < VECTORS; ++i) {
      const Vector<u32, 4> held = total(i);
      UNROLL for (int j = 0; j < WIDTH; ++j) out[WIDTH * i + j] += value_of(held, j) * factor[j / 2 % 2];
    }
    holds_sum = false;
  }

  DEVICE static Vector<u32, 4> take_vector(float* sums) {
    Vector<u32, 4> taken;
    if constexpr (CARRY_BITS == 32) {
      UNROLL for (int j = 0; j < 4; ++j) taken.at[j] = __float_as_uint(sums[j]);
    } else {
      UNROLL for (int j = 0; j < 4; ++j) {
        taken.at[j] = permute_bytes(__float_as_uint(sums[2 * j]), __float_as_uint(sums[2 * j + 1]), 0x7632);
      }
      UNROLL for (int j = 0; j < WIDTH; ++j) sums[j] -= value_of(taken, j);
    }
    return taken;
  }

  // Of a pair, the second has the first as its low bits. They do no harm, as the accumulator makes up for them.
  DEVICE static float value_of(const Vector<u32, 4>& held, int j) {
    if constexpr (CARRY_BITS == 32) return __uint_as_float(held.at[j]);
    return __uint_as_float(j % 2 == 0 ? held.at[j / 2] << 16 : held.at[j / 2]);
  }

  DEVICE static Vector<u32, 4>& total(int i) { return consumer_scratch<Totals>()[i][threadIdx.x - LOADERS]; }
};
