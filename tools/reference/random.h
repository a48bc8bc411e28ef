#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "reference/noise.h"

namespace attnjit::reference {

/// The same sequence with every standard library, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(random_bits(seed, 0)) {}

  std::uint64_t next() { return random_bits(seed_, counter_++); }
  int below(int count) { return static_cast<int>(next() % count); }
  double between(double low, double high) { return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53; }

  std::vector<double> values(int count, double low, double high) {
    std::vector<double> all(count);
    for (double& value : all) value = between(low, high);
    return all;
  }

  std::vector<int> permutation(int count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

 private:
  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

}  // namespace attnjit::reference
