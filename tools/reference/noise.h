// Counter-based random data: any element follows from the seed and its index, on the host or on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "attnjit/dtype.h"

namespace attnjit::reference {

/// SplitMix64's output function: 64 random bits for each counter.
constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t x = seed + (counter + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// A distribution of stored elements, as a table that 16 random bits index. One counter yields four elements.
class Noise {
 public:
  /// Normal with that standard deviation, rounded to the type. An nvfp4 element is a byte of two codes.
  static const Noise& normal(DType dtype, double deviation);
  /// Scales from 0.6 to 1.4 times `mean`: e4m3, f32, or e8m0 for uint8. An f32 takes two elements, each a bf16.
  static const Noise& block_scales(DType dtype, double mean);

  /// Writes the elements of a seed's sequence from index `first` on.
  void fill(std::uint64_t seed, std::uint64_t first, std::span<std::byte> to) const;

  std::size_t element_bytes() const { return element_bytes_; }
  const std::vector<std::uint16_t>& table() const { return table_; }

 private:
  std::size_t element_bytes_ = 0;  ///< 1 or 2.
  std::vector<std::uint16_t> table_;
};

}  // namespace attnjit::reference
