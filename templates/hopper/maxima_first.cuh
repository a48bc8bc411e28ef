// A softmax for FP8 weights, whose range is so small that a try with the old shift often fails. Each step looks at its
// maxima first. Every few steps the shift moves to the step's own maximum, even if that means down. The largest weight
// is then exact, and a long tail of small ones does not vanish beside a strong key.
#pragma once
#include "attention/softmax.cuh"

class MaximaFirst : public Softmax {
 public:
  // As that of Softmax, but the caller rescales. With `anew`, the shift moves even if no weight would be too large.
  template <int N, int WORDS, class Pause = Nothing>
  DEVICE Rescale weigh(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool anew, Pause pause = {}) {
    const float own[2] = {own_shift(0, scores, to_log2), own_shift(1, scores, to_log2)};
    Rescale rescale;
    rescale.needed = __any_sync(ALL_LANES, anew || fmaxf(own[0] - shift[0], own[1] - shift[1]) > LARGEST_WEIGHT - PEAK);
    if (rescale.needed) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const float lowest = fmaxf(shift[r] + fast_log2(sum[r]) - LARGEST_TOTAL, LOWEST);
        rescale.factor[r] = move_shift(r, quad_max(fmaxf(own[r], lowest)));
      }
    }
    float added[2] = {};
    exponentiate(weights, added, scores, to_log2, pause);
    UNROLL for (int r = 0; r < 2; ++r) sum[r] += added[r];
    return rescale;
  }

 private:
  static constexpr float LARGEST_WEIGHT = 8.6f, LARGEST_TOTAL = 40;  // as powers of 2; FP8 ends at 2^8.8
};
