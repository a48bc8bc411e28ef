// Online softmax in base 2, for the two rows of a thread.
#pragma once
#include "attention/fragment.cuh"

// Multiplies the results so far when a row's shift moves.
struct Rescale {
  float factor[2] = {1.0f, 1.0f};
  bool needed = false;  // by any row of the warp

  template <int N>
  DEVICE void apply(float (&out)[N]) const {
    if (!needed) return;
    UNROLL for (int i = 0; i < N; ++i) out[i] *= factor[i / 2 % 2];
  }
};

struct Softmax {
  // A new shift makes the largest weight 2^PEAK, and stays until a weight would pass 2^LIMIT. Results are exact
  // either way, and most steps need no rescale. FP8 weights start high, so that small ones do not vanish.
  static constexpr float PEAK = ValueType::BITS == 8 ? 7.0f : 0.0f;
  static constexpr float LIMIT = 8.75f;
  static constexpr float LOWEST = -3.402823466e38f;  // finite, so that a row of -inf gives weights of 0 and no NaN

  float shift[2] = {LOWEST, LOWEST};
  float sum[2] = {0, 0};  // of this thread's columns

  // Turns scores into the weights 2^(score * scale - shift).
  template <int N>
  DEVICE Rescale weigh(float (&scores)[N], float scale) {
    Rescale rescale;
    float top[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      top[r] = scores[fragment_index(r, 0)];
      UNROLL for (int c = 1; c < N / 2; ++c) top[r] = fmaxf(top[r], scores[fragment_index(r, c)]);
    }
    rescale.needed = __any_sync(ALL_LANES, top[0] * scale > shift[0] + LIMIT || top[1] * scale > shift[1] + LIMIT);
    if (rescale.needed) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const float largest = quad_max(top[r]) * scale;
        const float next = largest > shift[r] + LIMIT ? largest - PEAK : shift[r];
        rescale.factor[r] = fast_exp2(shift[r] - next);
        shift[r] = next;
        sum[r] *= rescale.factor[r];
      }
    }
    UNROLL for (int i = 0; i < N; ++i) {
      scores[i] = fast_exp2(scores[i] * scale - shift[i / 2 % 2]);
      sum[i / 2 % 2] += scores[i];
    }
    return rescale;
  }
};
