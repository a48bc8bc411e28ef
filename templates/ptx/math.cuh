// Special functions and conversions. A u32 holds two 16-bit floats, low half first.
#pragma once
#include "common/types.cuh"

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Saturates at -1 and 1.
DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Accurate from -pi to pi.
DEVICE float fast_sin(float x) {
  asm("sin.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_cos(float x) {
  asm("cos.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Rounds two floats to F16 or BF16.
template <class T> DEVICE u32 pack(float first, float second) {
  u32 pair;
  if constexpr (SAME<T, F16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  if constexpr (SAME<T, BF16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

DEVICE float to_float(F16 x) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x.bits));
  return value;
}

DEVICE float to_float(BF16 x) { return __uint_as_float(u32{x.bits} << 16); }

// a * b + c on pairs of F16 or BF16.
template <class T> DEVICE u32 fma_pair(u32 a, u32 b, u32 c) {
  if constexpr (SAME<T, F16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  if constexpr (SAME<T, BF16>) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// Each nibble of `selector` picks one of the 8 bytes of (high, low); with its top bit set, that byte's sign.
DEVICE u32 permute_bytes(u32 low, u32 high, u32 selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
  return low;
}

// `x` if `bits` has `bit`, else minus infinity. Written this way, one instruction tests 7 bits of a word.
DEVICE float masked(float x, u32 bits, u32 bit) {
  asm("{ .reg .pred hidden; .reg .b32 own; and.b32 own, %1, %2; setp.eq.u32 hidden, own, 0;\n"
      "  selp.f32 %0, 0fff800000, %0, hidden; }"
      : "+f"(x)
      : "r"(bits), "r"(bit));
  return x;
}
