// Joining the partial results of a row, one after the other.
#pragma once
#include "ptx/math.cuh"

// The factors that bring two results to the larger of their shifts. Its roundings are the same wherever it is used.
struct Joint {
  float shift, keep, weight;

  DEVICE Joint(float so_far, float next)
      : shift(fmaxf(so_far, next)), keep(fast_exp2(so_far - shift)), weight(fast_exp2(next - shift)) {}

  DEVICE float of(float so_far, float next) const { return fmaf(next, weight, so_far * keep); }

  // A sum may be NaN.
  DEVICE float of_sums(float so_far, float next) const { return of(keep > 0 ? so_far : 0, weight > 0 ? next : 0); }
};
