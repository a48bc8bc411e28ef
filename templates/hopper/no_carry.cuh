// 16-bit products accumulate in full fp32, so the accumulator can keep the whole sum.
#pragma once
#include "attention/softmax.cuh"

struct Carry {
  Fall fall;

  DEVICE static bool take(const float*, const Softmax&, int, int) { return false; }
  DEVICE static void give_back(const float*, const Softmax&) {}
};
