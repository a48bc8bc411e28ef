#include "reference/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "support/fail.h"

namespace attnjit::reference {
namespace {

/// A narrow binary float. Magnitudes are bit patterns without the sign.
struct Format {
  int exponent_bits;
  int mantissa_bits;
  unsigned largest;  ///< The magnitude of the largest finite value.
  bool has_infinity;
  bool saturates;

  constexpr unsigned sign() const { return 1U << (exponent_bits + mantissa_bits); }
  constexpr int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }

  double decode(unsigned code) const {
    const unsigned magnitude = code & (sign() - 1);
    const int field = static_cast<int>(magnitude >> mantissa_bits);
    const unsigned significand = (magnitude & ((1U << mantissa_bits) - 1)) + (field > 0 ? 1U << mantissa_bits : 0);
    double value = std::ldexp(significand, min_exponent() + std::max(field - 1, 0) - mantissa_bits);
    if (magnitude > largest) value = has_infinity && magnitude == largest + 1 ? INFINITY : NAN;
    return code & sign() ? -value : value;
  }

  unsigned encode(double value) const {
    if (std::isnan(value)) return sign() - 1;
    const double size = std::min(std::abs(value), 0x1p200);
    const int exponent = std::max(std::ilogb(size), min_exponent());
    // A significand that rounds up to the next power of two carries into the exponent field.
    const auto significand = static_cast<unsigned>(std::nearbyint(std::ldexp(size, mantissa_bits - exponent)));
    const unsigned magnitude = (static_cast<unsigned>(exponent - min_exponent()) << mantissa_bits) + significand;
    return std::min(magnitude, saturates ? largest : largest + 1) | (std::signbit(value) ? sign() : 0);
  }
};

constexpr Format f16{5, 10, 0x7bff, true, false};
constexpr Format bf16{8, 7, 0x7f7f, true, false};
constexpr Format e4m3{4, 3, 0x7e, false, true};
constexpr Format e5m2{5, 2, 0x7b, true, true};
constexpr Format e2m1{2, 1, 0x7, false, true};

template <const Format& format>
const std::vector<float>& values_of() {
  static const std::vector<float> values = [] {
    std::vector<float> all(2 * format.sign());
    for (unsigned code = 0; code < all.size(); ++code) all[code] = static_cast<float>(format.decode(code));
    return all;
  }();
  return values;
}

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

template <class Code>
void look_up(const std::vector<float>& values, const std::byte* from, std::span<double> to) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = values[read<Code>(from + i * sizeof(Code))];
}

template <class T>
void widen(const std::byte* from, std::span<double> to) {
  for (std::size_t i = 0; i < to.size(); ++i) to[i] = static_cast<double>(read<T>(from + i * sizeof(T)));
}

template <class T>
T to_integer(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(std::nearbyint(std::max(value, static_cast<double>(Limits::min()))));
}

[[noreturn]] void refuse_nvfp4() { detail::refuse("an nvfp4 value has no meaning without its block scale"); }

}  // namespace

void decode(DType dtype, const std::byte* from, std::span<double> to) {
  switch (dtype) {
    case DType::f16:
      return look_up<std::uint16_t>(values_of<f16>(), from, to);
    case DType::bf16:
      return look_up<std::uint16_t>(values_of<bf16>(), from, to);
    case DType::fp8_e4m3:
      return look_up<std::uint8_t>(values_of<e4m3>(), from, to);
    case DType::fp8_e5m2:
      return look_up<std::uint8_t>(values_of<e5m2>(), from, to);
    case DType::f32:
      return widen<float>(from, to);
    case DType::int8:
      return widen<std::int8_t>(from, to);
    case DType::uint8:
      return widen<std::uint8_t>(from, to);
    case DType::int32:
      return widen<std::int32_t>(from, to);
    case DType::int64:
      return widen<std::int64_t>(from, to);
    case DType::nvfp4:
      refuse_nvfp4();
  }
}

double decode(DType dtype, const std::byte* from) {
  double value = 0;
  decode(dtype, from, {&value, 1});
  return value;
}

void encode(DType dtype, double value, std::byte* to) {
  switch (dtype) {
    case DType::f16:
      return write<std::uint16_t>(f16.encode(value), to);
    case DType::bf16:
      return write<std::uint16_t>(bf16.encode(value), to);
    case DType::fp8_e4m3:
      return write<std::uint8_t>(e4m3.encode(value), to);
    case DType::fp8_e5m2:
      return write<std::uint8_t>(e5m2.encode(value), to);
    case DType::f32:
      return write(static_cast<float>(value), to);
    case DType::int8:
      return write(to_integer<std::int8_t>(value), to);
    case DType::uint8:
      return write(to_integer<std::uint8_t>(value), to);
    case DType::int32:
      return write(to_integer<std::int32_t>(value), to);
    case DType::int64:
      return write(to_integer<std::int64_t>(value), to);
    case DType::nvfp4:
      refuse_nvfp4();
  }
}

double round_to(DType dtype, double value) {
  std::byte stored[8]{};
  encode(dtype, value, stored);
  return decode(dtype, stored);
}

double decode_e2m1(std::uint8_t code) { return values_of<e2m1>()[code & 15]; }
std::uint8_t encode_e2m1(double value) { return e2m1.encode(value); }

void encode_nvfp4(std::span<const double> values, float global, std::byte* codes, std::byte* block_scales) {
  for (std::size_t first = 0; first < values.size(); first += nvfp4_block) {
    float largest = 0;
    for (const double value : values.subspan(first, nvfp4_block)) {
      largest = std::max(largest, std::abs(static_cast<float>(value)));
    }
    std::byte* stored_scale = block_scales + first / nvfp4_block;
    encode(DType::fp8_e4m3, global * largest / 6.0F, stored_scale);
    const auto block = static_cast<float>(decode(DType::fp8_e4m3, stored_scale));
    const auto code = [&](std::size_t i) {
      return block == 0 ? 0 : encode_e2m1(static_cast<float>(values[i]) * (1.0F / (block / global)));
    };
    for (std::size_t i = first; i < first + nvfp4_block; i += 2) codes[i / 2] = std::byte(code(i) | code(i + 1) << 4);
  }
}

void decode_nvfp4(const std::byte* codes, const std::byte* block_scales, std::span<double> to) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    const auto pair = static_cast<std::uint8_t>(codes[i / 2]);
    to[i] = decode_e2m1(pair >> 4 * (i % 2)) * values_of<e4m3>()[read<std::uint8_t>(block_scales + i / nvfp4_block)];
  }
}

}  // namespace attnjit::reference
