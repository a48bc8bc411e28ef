// 16-bit products accumulate in full fp32, so the accumulator can keep the whole sum.
#pragma once
#include "attention/softmax.cuh"
#include "common/work.h"

struct Carry {
  DEVICE static void move_shift(const Softmax&, int, const Steps&) {}
  DEVICE static bool take(const float*, const Softmax&, int) { return false; }
  DEVICE static void give_back(const float*, const float*) {}
};
