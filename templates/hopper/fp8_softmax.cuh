// FP8 weights have so little range that a try with the old shift would often fail, so each step looks at its maxima
// first. Every few steps the shift moves to that of the step's own largest weight, even if that means down. That weight
// is then exact, and a long tail of small ones does not vanish beside a strong key.
#pragma once
#include "attention/softmax.cuh"

class Fp8Softmax : public Softmax {
 public:
  // As `weigh`, but with `anew` for a step whose shift is its own, and the caller rescales.
  template <int N, int WORDS, class Pause = Nothing>
  DEVICE Rescale weigh_step(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool anew,
                            Pause pause = {}) {
    const float own[2] = {own_shift(0, scores, to_log2), own_shift(1, scores, to_log2)};
    const bool saturates = fmaxf(own[0] - shift[0], own[1] - shift[1]) > LARGEST - PEAK;
    Rescale rescale;
    rescale.needed = __any_sync(ALL_LANES, anew || saturates);
    if (rescale.needed) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const float lowest = fmaxf(shift[r] + fast_log2(sum[r]) - LARGEST_SUM, LOWEST);
        rescale.factor[r] = move_shift(r, quad_max(fmaxf(own[r], lowest)));
      }
    }
    float added[2] = {};
    exponentiate(weights, added, scores, to_log2, pause);
    UNROLL for (int r = 0; r < 2; ++r) sum[r] += added[r];
    return rescale;
  }

 private:
  static constexpr int LARGEST = 8, LARGEST_SUM = 40;  // as powers of 2: of a weight, and of a sum when its shift falls
};
