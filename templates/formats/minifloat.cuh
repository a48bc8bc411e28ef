// Float formats of 8 bits or fewer in plain arithmetic, for where no instruction converts them.
#pragma once
#include "common/types.cuh"

template <int EXPONENT_BITS, int MANTISSA_BITS, int LARGEST> struct Minifloat {
  static constexpr int WIDTH = 1 + EXPONENT_BITS + MANTISSA_BITS;
  static constexpr u32 SIGN = 1u << (WIDTH - 1);
  static constexpr int DROPPED = 23 - MANTISSA_BITS;
  static constexpr u32 MIN_EXPONENT = 129 - (1 << (EXPONENT_BITS - 1));  // with a float's bias

  // Rounds to nearest even and saturates: adding a float whose last place is the format's own does the rounding.
  DEVICE static u32 encode(float x) {
    const float size = fminf(fabsf(x), LARGEST);
    const u32 exponent = max(__float_as_uint(size) & 0x7f800000, MIN_EXPONENT << 23);
    const u32 rounder = exponent + (DROPPED << 23);
    const u32 steps = __float_as_uint(size + __uint_as_float(rounder)) - rounder;
    const u32 magnitude = steps + ((exponent - (MIN_EXPONENT << 23)) >> DROPPED);
    return x != x ? SIGN - 1 : magnitude | (__float_as_uint(x) >> (32 - WIDTH) & SIGN);
  }

  // For finite codes.
  DEVICE static float decode(u32 code) {
    const u32 bits = (code & SIGN) << (32 - WIDTH) | (code & (SIGN - 1)) << DROPPED;
    return __uint_as_float(bits) * __uint_as_float((126 + MIN_EXPONENT) << 23);
  }
};

using SoftE4M3 = Minifloat<4, 3, 448>;
using SoftE5M2 = Minifloat<5, 2, 57344>;
using SoftE2M1 = Minifloat<2, 1, 6>;
