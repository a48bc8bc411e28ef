// The FP8 conversions of sm_89 and later.
#pragma once
#include "common/types.cuh"

// The first or second pair of 4 codes. The conversion picks its half for free, where a shift would be an instruction.
DEVICE u32 e4m3_pair_to_f16(u32 codes, int pair) {
  u16 halves[2];
  u32 wide;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(codes));
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide) : "h"(halves[pair]));
  return wide;
}

// Each rounds two floats to nearest even, and saturates.
DEVICE u16 pack_e4m3(float first, float second) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
}

DEVICE u16 pack_e5m2(float first, float second) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
}
