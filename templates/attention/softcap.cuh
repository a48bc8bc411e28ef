// The tanh of a softcap.
#pragma once
#include "ptx/math.cuh"

// The instruction shares its unit with the softmax's exponentials, and the two together take as long as the products.
// Most logits lie well inside the cap, where a polynomial is quicker and closer (8e-5 against 5e-4, relative).
// Edge tiles always take the instruction: a hidden key may hold anything, and must not sway the choice.
template <int N>
DEVICE void scaled_tanh(float (&scores)[N], float gain, bool edge) {
  float largest = 0;
  UNROLL for (float& x : scores) {
    x *= gain;
    largest = fmaxf(largest, fabsf(x));
  }
  if ((X & 1) || edge || __any_sync(ALL_LANES, largest > 0.6f)) {
    UNROLL for (float& x : scores) x = fast_tanh(x);
  } else {
    UNROLL for (float& x : scores) x *= 1.0f + x * x * (x * x * 0.11005077f - 0.33085954f);
  }
}
