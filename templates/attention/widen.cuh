// Exact conversions from the quantised formats to pairs of F16 or BF16.
#pragma once
#include "ptx/fp8.cuh"
#include "ptx/math.cuh"

DEVICE constexpr u32 twice(u32 half) { return half * 0x10001; }

// Moves an FP8 number's fields to their places in the wider format, then makes up for the other exponent bias.
template <class To, int MANTISSA_BITS, int BIAS>
DEVICE u32 widen_fields(u32 bytes, int pair) {
  constexpr int WIDE_MANTISSA_BITS = SAME<To, F16> ? 10 : 7;
  constexpr int WIDE_BIAS = SAME<To, F16> ? 15 : 127;
  constexpr int SHIFT = WIDE_MANTISSA_BITS - MANTISSA_BITS;
  const u32 sign_extended = permute_bytes(bytes, 0, pair == 0 ? 0x9180 : 0xb3a2);
  const u32 fields = sign_extended << SHIFT & twice(0x8000 | 0x7f << SHIFT);
  return fma_pair<To>(fields, twice((2 * WIDE_BIAS - BIAS) << WIDE_MANTISSA_BITS), 0);
}

// Plants each byte in the mantissa of a number whose last place is 1, and subtracts that number.
template <class To>
DEVICE u32 widen_int8(u32 bytes, int pair) {
  const u32 spread = pair == 0 ? 0x4140 : 0x4342;
  if constexpr (SAME<To, F16>) {
    return fma_pair<F16>(permute_bytes(bytes ^ 0x80808080, 0x64, spread), twice(0x3c00), twice(0xe480));  // - 1152
  } else {
    const u32 planted = permute_bytes(bytes, 0x43, spread);  // 7 bits fit; the sign bit picks -128 or -256
    return fma_pair<BF16>(planted & twice(0xff7f), twice(0x3f80), (planted & twice(0x0080)) | twice(0xc300));
  }
}

// The first or second pair of 4 bytes.
template <class From, class To>
DEVICE u32 widen_pair(u32 bytes, int pair) {
  if constexpr (SAME<From, Int8>) {
    return widen_int8<To>(bytes, pair);
  } else if constexpr (SAME<From, E5M2> && SAME<To, F16>) {
    return permute_bytes(bytes, 0, pair == 0 ? 0x1404 : 0x3424);
  } else if constexpr (SAME<From, E5M2>) {
    return widen_fields<To, 2, 15>(bytes, pair);
  } else if constexpr (SAME<To, F16> && FP8_CONVERSIONS) {
    return e4m3_pair_to_f16(bytes, pair);
  } else {
    return widen_fields<To, 3, 7>(bytes, pair);
  }
}

template <class From, class To>
DEVICE Vector<u32, 4> widen(Vector<u32, 2> bytes, From, To) {
  Vector<u32, 4> wide;
  UNROLL for (int i = 0; i < 4; ++i) wide.at[i] = widen_pair<From, To>(bytes.at[i / 2], i % 2);
  return wide;
}

// 8 NVFP4 codes times their block scale. A code's magnitude indexes a table of the bytes of 0, 0.5, 1, 1.5, 2, 3, 4, 6.
template <class To>
DEVICE Vector<u32, 4> widen_nvfp4(u32 codes, u32 block_scale) {
  const u32 scale = widen_pair<E4M3, To>(block_scale * 0x0101, 0);
  Vector<u32, 4> wide;
  UNROLL for (int half = 0; half < 2; ++half) {
    const u32 magnitudes = (codes & 0x77777777) >> 16 * half;
    const u32 signs = permute_bytes(codes << 4, codes, half == 0 ? 0x5140 : 0x7362) & 0x80808080;
    const u32 high = signs | (SAME<To, F16> ? permute_bytes(0x3e3c3800, 0x46444240, magnitudes)
                                            : permute_bytes(0x3f3f3f00, 0x40404040, magnitudes));
    const u32 low = SAME<To, F16> ? 0 : permute_bytes(0xc0800000, 0xc0804000, magnitudes);
    wide.at[2 * half] = fma_pair<To>(permute_bytes(low, high, 0x5140), scale, 0);
    wide.at[2 * half + 1] = fma_pair<To>(permute_bytes(low, high, 0x7362), scale, 0);
  }
  return wide;
}
