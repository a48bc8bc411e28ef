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
  float fall[2];   // of the softmax's shift, which the accumulator has not followed

  DEVICE static bool is_due(int step) { return step % CARRY_STEPS == CARRY_STEPS - 1; }

  // Precedes the step's softmax. An FP8 weight below 2^-10 becomes 0, and a long tail of those can outweigh the keys
  // that set the shift. So the shift falls until the row's sum is 1/16 for each key of the item, which bounds the loss
  // at 1/64. In a long item it also sways, so that equal weights do not all round the same way.
  DEVICE void move_shift(Softmax& softmax, int step, const Steps& steps) {
    if (!is_due(step)) return;
    const int item_steps = steps.end - steps.begin;
    const float sway = item_steps < 32 * CARRY_STEPS ? 0.0f : step & 16 * CARRY_STEPS ? 0x1p-5f : -0x1p-5f;
    const float least_sum = fast_log2(item_steps * (KEYS / 16.0f));
    UNROLL for (int r = 0; r < 2; ++r) {
      const float excess = floorf(fast_log2(quad_sum(softmax.sum[r])) - least_sum);
      const float next = fmaxf(softmax.shift[r] + (excess < 0 ? excess : sway), Softmax::LOWEST);
      fall[r] = softmax.shift[r] - next;
      softmax.shift[r] = next;
      softmax.sum[r] *= fast_exp2(fall[r]);
    }
  }

  // Follows the step's softmax. Returns whether it has taken the accumulator's sum.
  DEVICE bool take(float (&out)[COLUMNS / 2], const Softmax& softmax, int step) {
    if (!is_due(step)) return false;
    const float out_shift[2] = {softmax.shift[0] + fall[0], softmax.shift[1] + fall[1]};
    give_back(out, out_shift);
    UNROLL for (int i = 0; i < VECTORS; ++i) total(i) = {{out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3]}};
    UNROLL for (int r = 0; r < 2; ++r) shift[r] = out_shift[r];
    holds_sum = true;
    return true;
  }

  DEVICE void give_back(float (&out)[COLUMNS / 2], const float (&out_shift)[2]) {
    if (!holds_sum) return;
    const float factor[2] = {fast_exp2(shift[0] - out_shift[0]), fast_exp2(shift[1] - out_shift[1])};
    UNROLL for (int i = 0; i < VECTORS; ++i) {
      const Vector<float, 4> held = total(i);
      UNROLL for (int j = 0; j < 4; ++j) out[4 * i + j] += held.at[j] * factor[j / 2];
    }
    holds_sum = false;
  }

  DEVICE static Vector<float, 4>& total(int i) { return consumer_scratch<Totals>()[i][threadIdx.x - LOADERS]; }
};
