// The softmax for FP8 weights, which saturate at 448 and vanish below 2^-10.
#pragma once
#include "attention/softmax.cuh"

class Fp8Softmax : public Softmax {
 public:
  template <int N, int WORDS, class Moved = Nothing, class Pause = Nothing>
  DEVICE void weigh(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool first_step, Moved moved = {},
                    Pause pause = {}) {
    float added[2] = {};
    if (!first_step) exponentiate(weights, added, scores, to_log2, pause);
    if (first_step || __builtin_expect(__any_sync(ALL_LANES, too_large(weights)), false)) {
      moved(follow_maximum(scores, to_log2));
      exponentiate(weights, added, scores, to_log2, Nothing{});
    }
    UNROLL for (int r = 0; r < 2; ++r) sum[r] += added[r];
  }

  // A long tail of weights that vanish can outweigh the keys that set the shift. So the next
  // step is to lower the shift until the row's sum is 1/32 for each key to come, which bounds the loss at 1/32.
  DEVICE void keep_tail(int steps_left) {
    const float least = afresh(steps_left) * (KEYS / 32.0f);
    if (__builtin_expect(__all_sync(ALL_LANES, 4 * fminf(sum[0], sum[1]) >= least), true)) return;
    UNROLL for (int r = 0; r < 2; ++r) {
      const float of_row = quad_sum(sum[r]);
      if (__any_sync(ALL_LANES, of_row > 0 && of_row < least)) fall = __float_as_uint(-least);
    }
  }

 private:
  template <int WORDS> DEVICE bool too_large(const u32 (&words)[WORDS]) const {
    u32 carries = fall;  // a weight saturates at code 0x7e
    UNROLL for (const u32 word : words) carries |= word + 0x02020202;
    return (carries & 0x80808080) != 0;
  }

  // Lowers a row's shift until its sum is `least_sum`, as far as the tile allows, and gives the factor. The tile's
  // largest weight is then a power of 2, so that equal weights round to themselves.
  DEVICE float lower_shift(int r, float least_sum, float of_tile) {
    const float share = quad_sum(sum[r]) * fast_reciprocal(least_sum);
    const float wanted = shift[r] + fast_log2(share), above = fmaxf(wanted - of_tile, 0.0f);
    const float next = !(share > 0 && share < 1) ? shift[r] : above < 32 ? of_tile + floorf(above) : wanted;
    return move_shift(r, next);
  }

  template <int N> DEVICE Rescale follow_maximum(const float (&scores)[N], ToLog2 to_log2) {
    Rescale rescale{{}, true};
    float of_tile[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      of_tile[r] = quad_max(own_shift(r, scores, to_log2));
      rescale.factor[r] = move_shift(r, fmaxf(shift[r], of_tile[r]));
    }
    if (__builtin_expect(fall != 0, false)) {
      UNROLL for (int r = 0; r < 2; ++r) rescale.factor[r] *= lower_shift(r, -__uint_as_float(fall), of_tile[r]);
    }
    fall = 0;
    return rescale;
  }

  // Minus the sum that `keep_tail` asks for, or 0. Its sign is the bit that marks a weight as too large, so the usual
  // step needs no test for it.
  u32 fall = 0;
};
