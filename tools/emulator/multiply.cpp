#include "emulator/multiply.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "emulator/host/narrow_float.h"

#if defined(__x86_64__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

namespace attnjit::emulator {
namespace {

using emulated::Format;

template <class Float>
const float* decoding_table() {
  static const std::vector<float> table = [] {
    std::vector<float> values(2 * Float::sign);
    for (unsigned code = 0; code < values.size(); ++code) values[code] = Float::decode(code);
    return values;
  }();
  return table.data();
}

// Works on 8 x 8 tiles of d, which stay in vector registers.
WIDEST_VECTORS void multiply_floats(int rows, int columns, int depth, const float* a, const float* b, float* d) {
  using Eight = float __attribute__((vector_size(32), aligned(4), may_alias));
  for (int row = 0; row < rows; row += 8) {
    for (int column = 0; column < columns; column += 8) {
      Eight sums[8] = {};
      for (int k = 0; k < depth; ++k) {
        const Eight right = *reinterpret_cast<const Eight*>(b + k * columns + column);
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) sums[i] += a[(row + i) * depth + k] * right;
      }
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) *reinterpret_cast<Eight*>(d + (row + i) * columns + column) += sums[i];
    }
  }
}

// Hopper's FP8 products line up the accumulator and all terms with the largest, and drop what lies 13 bits below it.
WIDEST_VECTORS void multiply_truncating(int rows, int columns, int depth, const float* a, const float* b, float* d) {
  for (int row = 0; row < rows; ++row, a += depth) {
    for (int column = 0; column < columns; ++column, ++d) {
      const auto term = [&](int k) { return k < depth ? a[k] * b[k * columns + column] : *d; };
      float largest = 0;
      float sum = 0;
      for (int k = 0; k <= depth; ++k) {
        largest = std::max(largest, std::abs(term(k)));
        sum += term(k);
      }
      if (std::isfinite(sum) && largest >= 0x1p-100F) {
        const float unit = std::bit_cast<float>(std::bit_cast<std::uint32_t>(largest) & 0x7f800000U) * 0x1p-13F;
        int units = 0;
        for (int k = 0; k <= depth; ++k) units += static_cast<int>(term(k) * (1 / unit));
        sum = std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(units) * unit) & ~0x3ffU);
      }
      *d = sum;
    }
  }
}

template <class Code>
void decode_and_multiply(const ProductShape& shape, const float* values, const std::uint8_t* a, const std::uint8_t* b,
                         float* d) {
  constexpr int depth = depth_bytes / sizeof(Code);
  const auto decode = [values](const std::uint8_t* codes, int index) {
    Code code;
    std::memcpy(&code, codes + index * sizeof code, sizeof code);
    return values[code];
  };
  // Too large for a fiber's stack.
  thread_local std::vector<float> scratch((64 + 256) * depth);
  float* left = scratch.data();
  float* right = left + shape.rows * depth;
  for (int i = 0; i < shape.rows * depth; ++i) left[i] = decode(a, i);
  const int k_step = shape.b_transposed ? shape.columns : 1;
  const int column_step = shape.b_transposed ? 1 : depth;
  for (int k = 0; k < depth; ++k) {
    for (int n = 0; n < shape.columns; ++n) right[k * shape.columns + n] = decode(b, k * k_step + n * column_step);
  }
  (sizeof(Code) == 1 ? multiply_truncating : multiply_floats)(shape.rows, shape.columns, depth, left, right, d);
}

}  // namespace

void multiply(const ProductShape& shape, const std::uint8_t* a, const std::uint8_t* b, float* d) {
  switch (shape.format) {
    case Format::f16:
      return decode_and_multiply<std::uint16_t>(shape, decoding_table<emulated::Half>(), a, b, d);
    case Format::bf16:
      return decode_and_multiply<std::uint16_t>(shape, decoding_table<emulated::BFloat>(), a, b, d);
    case Format::e4m3:
      return decode_and_multiply<std::uint8_t>(shape, decoding_table<emulated::FloatE4M3>(), a, b, d);
  }
}

}  // namespace attnjit::emulator
