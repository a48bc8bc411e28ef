#include "runtime/elements.h"

#include <cstring>

#include "runtime/checks.h"

namespace attnjit::detail {
namespace {

void copy_from_dim(int dim, const Tensor& from, const std::byte* source, const Tensor& to, std::byte* target) {
  const std::int64_t size = element_bytes(from.dtype);
  if (dim == from.rank) {
    std::memcpy(target, source, size);
  } else if (dim == from.rank - 1 && from.strides[dim] == 1 && to.strides[dim] == 1) {
    std::memcpy(target, source, from.shape[dim] * size);
  } else {
    for (std::int64_t i = 0; i < from.shape[dim]; ++i) {
      copy_from_dim(dim + 1, from, source + i * from.strides[dim] * size, to, target + i * to.strides[dim] * size);
    }
  }
}

}  // namespace

Shape shape_of(const Tensor& tensor) { return {tensor.shape.begin(), tensor.shape.begin() + tensor.rank}; }

std::span<const std::byte> extent_of(const Tensor& tensor) {
  const auto* start = static_cast<const std::byte*>(tensor.data);
  if (tensor.elements() == 0) return {start, start};
  std::int64_t lowest = 0, highest = 0;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    (tensor.strides[dim] < 0 ? lowest : highest) += (tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  const std::int64_t size = element_bytes(tensor.dtype);
  return {start + lowest * size, start + (highest + 1) * size};
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (from.elements() == 0) return;
  copy_from_dim(0, from, static_cast<const std::byte*>(from.data), to, static_cast<std::byte*>(to.data));
}

}  // namespace attnjit::detail
