// Online softmax in base 2, for the two rows of a thread.
#pragma once
#include "attention/fragment.cuh"

// Multiplies the results so far when a row's shift moves.
struct Rescale {
  float factor[2];

  template <int N>
  DEVICE void apply(float (&out)[N]) const {
    if (!__any_sync(ALL_LANES, factor[0] != 1.0f || factor[1] != 1.0f)) return;
    UNROLL for (int i = 0; i < N; ++i) out[i] *= factor[i / 2 % 2];
  }
};

struct Softmax {
  // The shift may trail the largest logit by this much. Results stay exact, and most steps need no rescale.
  static constexpr float SLACK = 8.0f;
  static constexpr float LOWEST = -3.402823466e38f;  // finite, so that a row of -inf gives weights of 0 and no NaN

  float shift[2] = {LOWEST, LOWEST};
  float sum[2] = {0, 0};  // of this thread's columns

  // Turns scores into the weights 2^(score * scale - shift).
  template <int N>
  DEVICE Rescale weigh(float (&scores)[N], float scale) {
    Rescale rescale;
    UNROLL for (int r = 0; r < 2; ++r) {
      float top = scores[fragment_index(r, 0)];
      UNROLL for (int c = 1; c < N / 2; ++c) top = fmaxf(top, scores[fragment_index(r, c)]);
      top = quad_max(top) * scale;

      const float next = top > shift[r] + SLACK ? top : shift[r];
      rescale.factor[r] = fast_exp2(shift[r] - next);
      shift[r] = next;
      sum[r] *= rescale.factor[r];
      UNROLL for (int c = 0; c < N / 2; ++c) {
        float& x = scores[fragment_index(r, c)];
        x = fast_exp2(x * scale - next);
        sum[r] += x;
      }
    }
    return rescale;
  }
};
