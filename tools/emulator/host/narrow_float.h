// Binary floats of 16 bits and fewer. Both sides of the emulator compile this file.
#pragma once

namespace emulated {

// LARGEST is the code of the largest finite value. The code after it is infinity, if the format has one.
template <int EXPONENT_BITS, int FRACTION_BITS, unsigned LARGEST, bool HAS_INFINITY>
struct NarrowFloat {
  static constexpr int bias = (1 << (EXPONENT_BITS - 1)) - 1;
  static constexpr unsigned sign = 1u << (EXPONENT_BITS + FRACTION_BITS);

  static float decode(unsigned code) {
    const unsigned magnitude = code & (sign - 1);
    float value = HAS_INFINITY && magnitude == LARGEST + 1 ? __builtin_inff() : __builtin_nanf("");
    if (magnitude <= LARGEST) {
      const int exponent = magnitude >> FRACTION_BITS ? magnitude >> FRACTION_BITS : 1;
      value = (magnitude - ((exponent - 1) << FRACTION_BITS)) * power_of_two(exponent - bias - FRACTION_BITS);
    }
    return code & sign ? -value : value;
  }

  // Rounds to nearest even.
  static unsigned encode(double value, bool saturate) {
    if (__builtin_isnan(value)) return sign - 1;
    const unsigned long long bits = __builtin_bit_cast(unsigned long long, value);
    int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
    if (exponent < 1 - bias) exponent = 1 - bias;
    unsigned magnitude = LARGEST + 1;
    if (exponent <= bias + 1) {
      // Adding 2^52 leaves no bits for a fraction, so the sum is rounded to a whole number of steps.
      const double steps = __builtin_fabs(value) * power_of_two(FRACTION_BITS - exponent) + 0x1p52;
      magnitude = ((exponent + bias - 1) << FRACTION_BITS) + static_cast<unsigned>(steps - 0x1p52);
    }
    if (magnitude > LARGEST) magnitude = saturate ? LARGEST : LARGEST + 1;
    return (bits >> 63 ? sign : 0) | magnitude;
  }

 private:
  static double power_of_two(int exponent) { return __builtin_bit_cast(double, (exponent + 1023LL) << 52); }
};

using Half = NarrowFloat<5, 10, 0x7bff, true>;
using BFloat = NarrowFloat<8, 7, 0x7f7f, true>;
using FloatE4M3 = NarrowFloat<4, 3, 0x7e, false>;
using FloatE5M2 = NarrowFloat<5, 2, 0x7b, true>;

}  // namespace emulated
