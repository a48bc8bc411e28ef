// FP8 products accumulate with about 13 bits, so a long sum would swallow its later terms. Every few steps the
// accumulator is moved to an fp32 total in shared memory, and starts again.
#pragma once
#include "attention/softmax.cuh"
#include "hopper/shared.cuh"

struct Carry {
  static constexpr int VECTORS = COLUMNS / 8;
  using Totals = Vector<float, 4>[VECTORS][THREADS - LOADERS];

  bool holds_sum = false;
  float shift[2];  // that the total is relative to

  // Whether it has taken the accumulator's sum.
  DEVICE bool take(float (&out)[COLUMNS / 2], Softmax& softmax, int step, int steps_left) {
    if (step % CARRY_STEPS != CARRY_STEPS - 1) return false;
    give_back(out, softmax);
    UNROLL for (int i = 0; i < VECTORS; ++i) total(i) = {{out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3]}};
    UNROLL for (int r = 0; r < 2; ++r) shift[r] = softmax.shift[r];
    holds_sum = true;
    softmax.keep_tail(steps_left);
    return true;
  }

  DEVICE void give_back(float (&out)[COLUMNS / 2], const Softmax& softmax) {
    if (!holds_sum) return;
    const float factor[2] = {fast_exp2(shift[0] - softmax.shift[0]), fast_exp2(shift[1] - softmax.shift[1])};
    UNROLL for (int i = 0; i < VECTORS; ++i) {
      const Vector<float, 4> held = total(i);
      UNROLL for (int j = 0; j < 4; ++j) out[4 * i + j] += held.at[j] * factor[j / 2];
    }
    holds_sum = false;
  }

  DEVICE static Vector<float, 4>& total(int i) { return consumer_scratch<Totals>()[i][threadIdx.x - LOADERS]; }
};
