#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "attnjit/dtype.h"
#include "attnjit/export.h"

namespace attnjit {

/// A view of device memory that the caller owns. A default-constructed Tensor means "not given".
struct ATTNJIT_API Tensor {
  static constexpr int max_rank = 6;

  void* data = nullptr;
  DType dtype = DType::f32;
  int rank = 0;
  std::array<std::int64_t, max_rank> shape{};
  std::array<std::int64_t, max_rank> strides{};  ///< In elements.

  Tensor() = default;
  /// With no strides, the tensor is dense and row-major.
  Tensor(const void* pointer, DType type, std::span<const std::int64_t> sizes,
         std::span<const std::int64_t> steps = {});
  Tensor(const void* pointer, DType type, std::initializer_list<std::int64_t> sizes,
         std::initializer_list<std::int64_t> steps = {})
      : Tensor(pointer, type, std::span(sizes.begin(), sizes.size()), std::span(steps.begin(), steps.size())) {}

  explicit operator bool() const { return rank > 0; }
  std::int64_t elements() const;

  /// Swaps two dimensions: `transpose(1, 2)` presents an HND cache, and `transpose(0, 1)` `sbhd` queries.
  Tensor transpose(int a, int b) const;
  /// Drops a dimension at one index: `select(1, 0)` is K of a joint `[pages, 2, ...]` cache.
  Tensor select(int dim, std::int64_t index) const;
  /// Keeps the indices `begin` to `end - 1` of a dimension, such as Q's heads in a fused QKV buffer.
  Tensor slice(int dim, std::int64_t begin, std::int64_t end) const;
};

/// A `CUstream` or `cudaStream_t`. Null is the default stream.
using Stream = void*;

}  // namespace attnjit
