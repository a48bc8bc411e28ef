// Exact conversions from 8-bit codes to pairs of F16 or BF16. `pair` picks the first or second two of 4 bytes.
#pragma once
#include "ptx/fp8.cuh"
#include "ptx/math.cuh"

DEVICE constexpr u32 twice(u32 half) { return half * 0x10001; }

// Moves an FP8 number's fields to their places in the wider format, then makes up for the other exponent bias.
template <class To, int MANTISSA_BITS, int EXPONENT_BIAS> DEVICE u32 widen_fields(u32 bytes, int pair) {
  constexpr int WIDE_MANTISSA_BITS = SAME<To, F16> ? 10 : 7;
  constexpr int WIDE_BIAS = SAME<To, F16> ? 15 : 127;
  constexpr int SHIFT = WIDE_MANTISSA_BITS - MANTISSA_BITS;
  const u32 sign_extended = permute_bytes(bytes, 0, pair == 0 ? 0x9180 : 0xb3a2);
  const u32 fields = sign_extended << SHIFT & twice(0x8000 | 0x7f << SHIFT);
  return fma_pair<To>(fields, twice((2 * WIDE_BIAS - EXPONENT_BIAS) << WIDE_MANTISSA_BITS), 0);
}

template <class To> DEVICE u32 widen_e4m3(u32 bytes, int pair) {
  if constexpr (FP8_CONVERSIONS && SAME<To, F16>) return e4m3_pair_to_f16(bytes, pair);
  return widen_fields<To, 3, 7>(bytes, pair);
}

template <class To> DEVICE u32 widen_e5m2(u32 bytes, int pair) {
  if constexpr (SAME<To, F16>) return permute_bytes(bytes, 0, pair == 0 ? 0x1404 : 0x3424);
  return widen_fields<To, 2, 15>(bytes, pair);
}

// Plants each byte in the mantissa of a number whose last place is 1, and subtracts that number.
template <class To> DEVICE u32 widen_int8(u32 bytes, int pair) {
  const u32 spread = pair == 0 ? 0x4140 : 0x4342;
  if constexpr (SAME<To, F16>) {
    return fma_pair<F16>(permute_bytes(bytes ^ 0x80808080, 0x64, spread), twice(0x3c00), twice(0xe480));  // - 1152
  } else {
    const u32 planted = permute_bytes(bytes, 0x43, spread);  // 7 bits fit; the sign bit picks -128 or -256
    return fma_pair<BF16>(planted & twice(0xff7f), twice(0x3f80), (planted & twice(0x0080)) | twice(0xc300));
  }
}

template <class To> DEVICE u32 widen_codes(u32 bytes, int pair) {
  if constexpr (SAME<CacheType, E4M3>) return widen_e4m3<To>(bytes, pair);
  if constexpr (SAME<CacheType, E5M2>) return widen_e5m2<To>(bytes, pair);
  return widen_int8<To>(bytes, pair);
}

// 8 codes, by one of the functions above.
template <class WidenPair> DEVICE Vector<u32, 4> widen_piece(Vector<u32, 2> bytes, WidenPair widen_pair) {
  Vector<u32, 4> wide;
  UNROLL for (int i = 0; i < 4; ++i) wide.at[i] = widen_pair(bytes.at[i / 2], i % 2);
  return wide;
}

// Two channels of Q as the tensor cores take them.
DEVICE u32 query_pair(QueryType first, QueryType second) {
  const u32 both = first.bits | u32{second.bits} << QueryType::BITS;
  if constexpr (SAME<QueryType, OperandType>) return both;
  return widen_e4m3<OperandType>(both, 0);
}
