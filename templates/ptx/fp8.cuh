// The FP8 conversions of sm_89 and later.
#pragma once
#include "common/types.cuh"

DEVICE u32 e4m3_pair_to_f16(u16 codes) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
  return pair;
}

// Rounds two floats to E4M3 or E5M2, to nearest even and saturating.
template <class T>
DEVICE u16 pack_fp8(float first, float second) {
  u16 pair;
  if constexpr (SAME<T, E4M3>) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  if constexpr (SAME<T, E5M2>) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
}
