#include "runtime/checks.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <utility>

#include "support/fail.h"

namespace attnjit::detail {
namespace {

std::string list(const std::array<std::int64_t, Tensor::max_rank>& values, int rank) {
  return formatted("[{}]", fmt::join(values.begin(), values.begin() + std::clamp(rank, 0, Tensor::max_rank), ", "));
}

std::string list(std::span<const Extent> shape) {
  std::string text;
  for (const Extent& extent : shape) {
    text += text.empty() ? "" : ", ";
    text += extent.size == Extent::any ? extent.name : formatted("{} = {}", extent.name, extent.size);
  }
  return "[" + text + "]";
}

void check_pointer(std::string_view name, const Tensor& tensor, std::int64_t alignment) {
  if (tensor.elements() == 0) return;
  if (tensor.data == nullptr) refuse("{} has a null pointer; accepted: device memory", name);
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % alignment != 0) {
    refuse("{} starts at address {}; accepted: an alignment of {} bytes", name, tensor.data, alignment);
  }
}

}  // namespace

void check_tensor(std::string_view name, const Tensor& tensor, DType dtype, std::span<const Extent> shape) {
  if (!tensor) refuse("{} is missing; expected: {} {}", name, attnjit::name(dtype), list(shape));
  if (tensor.dtype != dtype) {
    refuse("{} has dtype {}; accepted: {}", name, attnjit::name(tensor.dtype), attnjit::name(dtype));
  }
  bool fits = tensor.rank == static_cast<int>(shape.size());
  for (int i = 0; fits && i < tensor.rank; ++i) {
    fits = tensor.shape[i] >= 0 && (shape[i].size == Extent::any || shape[i].size == tensor.shape[i]);
    if (tensor.shape[i] > std::numeric_limits<int>::max()) {
      refuse("{} has shape {}; accepted: sizes below 2^31", name, list(tensor.shape, tensor.rank));
    }
  }
  if (!fits) refuse("{} has shape {}; accepted: {}", name, list(tensor.shape, tensor.rank), list(shape));
  check_pointer(name, tensor, element_bytes(dtype));
}

void check_rows(std::string_view name, const Tensor& tensor, int alignment) {
  if (tensor.elements() == 0) return;
  check_pointer(name, tensor, alignment);
  const int last = tensor.rank - 1;
  if (tensor.shape[last] > 1 && tensor.strides[last] != 1) {
    refuse("{} has strides {}; accepted: a last stride of 1", name, list(tensor.strides, tensor.rank));
  }
  constexpr std::int64_t stride_limit = std::int64_t{1} << 38;
  const std::int64_t size = element_bytes(tensor.dtype);
  for (int i = 0; i < last; ++i) {
    const std::int64_t stride = tensor.strides[i];
    if (tensor.shape[i] > 1 && (stride < 0 || stride >= stride_limit || stride * size % alignment != 0)) {
      refuse("{} has strides {}; accepted: multiples of {} elements ({} bytes), from 0 and below 2^38", name,
             list(tensor.strides, tensor.rank), std::max<std::int64_t>(alignment / size, 1), alignment);
    }
  }
}

void check_dense(std::string_view name, const Tensor& tensor) {
  if (tensor.elements() == 0) return;
  std::int64_t stride = 1;
  for (int i = tensor.rank - 1; i >= 0; --i) {
    if (tensor.shape[i] > 1 && tensor.strides[i] != stride) {
      refuse("{} has strides {} for shape {}; accepted: a dense row-major tensor", name,
             list(tensor.strides, tensor.rank), list(tensor.shape, tensor.rank));
    }
    stride *= tensor.shape[i];
  }
}

void check_distinct(std::string_view name, const Tensor& tensor) {
  if (tensor.elements() == 0) return;
  std::array<std::pair<std::int64_t, std::int64_t>, Tensor::max_rank> dims{};  // stride and size
  for (int i = 0; i < tensor.rank; ++i) dims[i] = {tensor.strides[i], tensor.shape[i]};
  std::ranges::sort(dims);
  std::int64_t span = 1;
  for (const auto& [stride, size] : dims) {
    if (size <= 1) continue;
    if (stride < span) {
      refuse("{} has strides {} for shape {}; accepted: positive strides under which no elements overlap", name,
             list(tensor.strides, tensor.rank), list(tensor.shape, tensor.rank));
    }
    span += stride * (size - 1);
  }
}

void check_absent(std::string_view name, const Tensor& tensor, std::string_view why) {
  if (tensor) refuse("{} was given, but {}", name, why);
}

}  // namespace attnjit::detail
