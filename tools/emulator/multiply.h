#pragma once

#include <cstdint>

#include "emulator/host/instructions.h"

namespace attnjit::emulator {

/// The inner dimension of every tensor core product is this long.
constexpr int depth_bytes = 32;

struct ProductShape {
  emulated::Format format = emulated::Format::f16;
  int rows = 0;     ///< A multiple of 8, up to 64.
  int columns = 0;  ///< A multiple of 8, up to 256.
  bool b_transposed = false;

  bool operator==(const ProductShape&) const = default;
};

/// d[rows][columns] += a[rows][depth] * b[columns][depth], or when B is transposed, * b[depth][columns].
void multiply(const ProductShape& shape, const std::uint8_t* a, const std::uint8_t* b, float* d);

}  // namespace attnjit::emulator
