#include "reference/noise.h"

#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numbers>
#include <utility>

#include "reference/numbers.h"

namespace attnjit::reference {
namespace {

constexpr std::size_t table_size = 1 << 16;

/// The standard normal's quantiles at the middles of equal steps, each by Newton's method from the one before.
const std::vector<double>& quantiles() {
  static const std::vector<double> all = [] {
    std::vector<double> table(table_size);
    double x = 0;
    for (std::size_t i = table_size / 2; i < table_size; ++i) {
      const double target = (static_cast<double>(i) + 0.5) / table_size;
      for (int step = 0; step < 5; ++step) {
        const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - target) / density;
      }
      table[i] = x;
      table[table_size - 1 - i] = -x;
    }
    return table;
  }();
  return all;
}

std::uint16_t code_of(DType dtype, double value) {
  std::uint16_t code = 0;
  encode(dtype, value, reinterpret_cast<std::byte*>(&code));
  return code;
}

template <class Element>
void draw(const std::uint16_t* table, std::uint64_t seed, std::uint64_t first, std::span<std::byte> to) {
  std::uint64_t bits = random_bits(seed, first / 4) >> 16 * (first % 4);
  std::uint64_t index = first;
  for (std::size_t at = 0; at < to.size(); at += sizeof(Element)) {
    const auto element = static_cast<Element>(table[bits % table_size]);
    std::memcpy(&to[at], &element, sizeof element);
    ++index;
    bits = index % 4 == 0 ? random_bits(seed, index / 4) : bits >> 16;
  }
}

std::mutex tables_mutex;

}  // namespace

const Noise& Noise::normal(DType dtype, double deviation) {
  static std::map<std::pair<DType, double>, Noise> known;
  const std::lock_guard lock(tables_mutex);
  Noise& noise = known[{dtype, deviation}];
  noise.element_bytes_ = bits(dtype) == 16 ? 2 : 1;
  const auto half = [&](std::size_t byte) { return encode_e2m1(deviation * quantiles()[byte << 8 | 128]); };
  for (std::size_t i = noise.table_.size(); i < table_size; ++i) {
    noise.table_.push_back(dtype == DType::nvfp4 ? half(i & 255) | half(i >> 8) << 4
                                                 : code_of(dtype, deviation * quantiles()[i]));
  }
  return noise;
}

const Noise& Noise::block_scales(DType dtype, double mean) {
  static std::map<std::pair<DType, double>, Noise> known;
  const std::lock_guard lock(tables_mutex);
  Noise& noise = known[{dtype, mean}];
  noise.element_bytes_ = dtype == DType::f32 ? 2 : 1;
  for (std::size_t i = noise.table_.size(); i < table_size; ++i) {
    const double scale = mean * (0.6 + 0.8 * static_cast<double>(i) / table_size);
    noise.table_.push_back(dtype == DType::uint8 ? code_of(dtype, std::ilogb(scale) + e8m0_bias)
                                                 : code_of(dtype == DType::f32 ? DType::bf16 : dtype, scale));
  }
  return noise;
}

void Noise::fill(std::uint64_t seed, std::uint64_t first, std::span<std::byte> to) const {
  (element_bytes_ == 2 ? draw<std::uint16_t> : draw<std::uint8_t>)(table_.data(), seed, first, to);
}

}  // namespace attnjit::reference
