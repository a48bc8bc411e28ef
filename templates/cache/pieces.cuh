// Rows move in pieces of 8 channels. These functions convert between a stored piece and floats.
#pragma once
#include "ptx/fp8.cuh"
#include "ptx/math.cuh"

constexpr int PIECE = 8;

template <class T>
using Piece = Vector<u32, PIECE * T::BITS / 32>;

// A float format of 8 bits or fewer, in plain arithmetic.
template <int EXPONENT_BITS, int MANTISSA_BITS, int LARGEST>
struct Minifloat {
  static constexpr int WIDTH = 1 + EXPONENT_BITS + MANTISSA_BITS;
  static constexpr u32 SIGN = 1u << (WIDTH - 1);
  static constexpr int DROPPED = 23 - MANTISSA_BITS;
  static constexpr u32 MIN_EXPONENT = 129 - (1 << (EXPONENT_BITS - 1));  // with a float's bias

  // Rounds to nearest even and saturates: adding a float whose last place is the format's own does the rounding.
  static DEVICE u32 encode(float x) {
    const float size = fminf(fabsf(x), LARGEST);
    const u32 exponent = max(__float_as_uint(size) & 0x7f800000, MIN_EXPONENT << 23);
    const u32 rounder = exponent + (DROPPED << 23);
    const u32 steps = __float_as_uint(size + __uint_as_float(rounder)) - rounder;
    const u32 magnitude = steps + ((exponent - (MIN_EXPONENT << 23)) >> DROPPED);
    return x != x ? SIGN - 1 : magnitude | (__float_as_uint(x) >> (32 - WIDTH) & SIGN);
  }

  // For finite codes.
  static DEVICE float decode(u32 code) {
    const u32 bits = (code & SIGN) << (32 - WIDTH) | (code & (SIGN - 1)) << DROPPED;
    return __uint_as_float(bits) * __uint_as_float((126 + MIN_EXPONENT) << 23);
  }
};

using SoftE4M3 = Minifloat<4, 3, 448>;
using SoftE5M2 = Minifloat<5, 2, 57344>;
using SoftE2M1 = Minifloat<2, 1, 6>;

// One element, from the low bits of `code`.
template <class T>
DEVICE float decode(u32 code) {
  if constexpr (SAME<T, F32>) {
    return __uint_as_float(code);
  } else if constexpr (T::BITS == 16) {
    return to_float(T{static_cast<u16>(code)});
  } else if constexpr (SAME<T, E5M2>) {
    return decode<F16>(code << 8);
  } else if constexpr (SAME<T, E4M3> && FP8_CONVERSIONS) {
    return decode<F16>(e4m3_pair_to_f16(code, 0));
  } else if constexpr (SAME<T, E4M3>) {
    return (code & 0x7f) == 0x7f ? NOT_A_NUMBER : SoftE4M3::decode(code);
  } else if constexpr (SAME<T, Int8>) {
    return static_cast<signed char>(code);
  } else {
    return SoftE2M1::decode(code);
  }
}

// Two elements of 16 bits or fewer, the first in the low bits.
template <class T>
DEVICE u32 encode_pair(float first, float second) {
  if constexpr (T::BITS == 16) {
    return pack<T>(first, second);
  } else if constexpr (SAME<T, Int8>) {
    const auto code = [](float x) { return max(-128, min(__float2int_rn(x), 127)) & 0xff; };
    return code(first) | code(second) << 8;
  } else if constexpr (SAME<T, NVFP4>) {
    return SoftE2M1::encode(first) | SoftE2M1::encode(second) << 4;
  } else if constexpr (FP8_CONVERSIONS) {
    return pack_fp8<T>(first, second);
  } else if constexpr (SAME<T, E4M3>) {
    return SoftE4M3::encode(first) | SoftE4M3::encode(second) << 8;
  } else {
    return SoftE5M2::encode(first) | SoftE5M2::encode(second) << 8;
  }
}

template <class T>
DEVICE float element(const Piece<T>& piece, int i) {
  return decode<T>(piece.at[i * T::BITS / 32] >> i * T::BITS % 32);
}

// `x[0]` to `x[7]`, each times `factor`.
template <class T>
DEVICE Piece<T> narrow(const float* x, float factor = 1) {
  Piece<T> piece{};
  if constexpr (SAME<T, F32>) {
    UNROLL for (int i = 0; i < PIECE; ++i) piece.at[i] = __float_as_uint(x[i] * factor);
  } else {
    UNROLL for (int i = 0; i < PIECE; i += 2) {
      piece.at[i * T::BITS / 32] |= encode_pair<T>(x[i] * factor, x[i + 1] * factor) << i * T::BITS % 32;
    }
  }
  return piece;
}
