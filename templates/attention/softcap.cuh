// The tanh of a softcap.
#pragma once
#include "ptx/math.cuh"

// The instruction shares its unit with the softmax's exponentials, and the two together take as long as the products.
// So every other score takes a polynomial, which up to 0.6 is the closer of the two (8e-5 against 5e-4, relative).
// Edge tiles never do: a hidden key may hold anything, and must not sway the choice.
template <int N>
DEVICE void scaled_tanh(float (&scores)[N], float gain, bool edge) {
  float largest = 0;
  UNROLL for (int i = 0; i < N; i += 2) {
    scores[i] *= gain;
    largest = fmaxf(largest, fabsf(scores[i]));
  }
  if (edge || __any_sync(ALL_LANES, largest > 0.6f)) {
    UNROLL for (int i = 0; i < N; ++i) scores[i] = fast_tanh(i % 2 ? scores[i] * gain : scores[i]);
    return;
  }
  UNROLL for (int i = 0; i < N; i += 2) {
    const float square = scores[i] * scores[i];
    scores[i] *= 1.0f + square * (square * 0.11005077f - 0.33085954f);
    scores[i + 1] = fast_tanh(scores[i + 1] * gain);
  }
}
