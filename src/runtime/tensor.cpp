#include "attnjit/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/fail.h"

namespace attnjit {
namespace {

using detail::refuse;

void check_dimension(const Tensor& tensor, const char* call, int dim) {
  if (dim < 0 || dim >= tensor.rank) {
    refuse("Tensor::{}: dimension is {}; a tensor of rank {} has 0 to {}", call, dim, tensor.rank, tensor.rank - 1);
  }
}

void* advance(const Tensor& tensor, std::int64_t elements) {
  if (tensor.data == nullptr || tensor.elements() == 0) return tensor.data;
  return static_cast<char*>(tensor.data) + elements * (bits(tensor.dtype) / 8);
}

}  // namespace

Tensor::Tensor(const void* pointer, DType type, std::span<const std::int64_t> sizes,
               std::span<const std::int64_t> steps)
    : data(const_cast<void*>(pointer)), dtype(type), rank(static_cast<int>(sizes.size())) {
  if (sizes.empty() || sizes.size() > max_rank) refuse("Tensor: rank is {}; expected 1 to {}", sizes.size(), max_rank);
  if (!steps.empty() && steps.size() != sizes.size()) {
    refuse("Tensor: {} strides for {} dimensions; give one for each, or none", steps.size(), sizes.size());
  }
  if (type == DType::nvfp4) refuse("Tensor: dtype is nvfp4; pass its codes as uint8, two to a byte");

  std::int64_t dense = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (sizes[dim] < 0) refuse("Tensor: dimension {} has size {}; expected 0 or more", dim, sizes[dim]);
    shape[dim] = sizes[dim];
    strides[dim] = steps.empty() ? dense : steps[dim];
    if (__builtin_mul_overflow(dense, std::max<std::int64_t>(sizes[dim], 1), &dense)) {
      refuse("Tensor: shape is [{}]; expected fewer than 2^63 elements", fmt::join(sizes, ", "));
    }
  }
}

std::int64_t Tensor::elements() const {
  std::int64_t count = rank > 0 ? 1 : 0;
  for (int dim = 0; dim < rank; ++dim) count *= shape[dim];
  return count;
}

Tensor Tensor::transpose(int a, int b) const {
  check_dimension(*this, "transpose", a);
  check_dimension(*this, "transpose", b);
  Tensor view = *this;
  std::swap(view.shape[a], view.shape[b]);
  std::swap(view.strides[a], view.strides[b]);
  return view;
}

Tensor Tensor::select(int dim, std::int64_t index) const {
  check_dimension(*this, "select", dim);
  if (rank == 1) refuse("Tensor::select: rank is 1; expected 2 or more, since a Tensor cannot be a scalar");
  if (index < 0 || index >= shape[dim]) {
    refuse("Tensor::select: index is {}; dimension {} has 0 to {}", index, dim, shape[dim] - 1);
  }
  Tensor view = *this;
  view.data = advance(*this, index * strides[dim]);
  view.rank = rank - 1;
  for (int at = dim; at < rank; ++at) {
    view.shape[at] = at < view.rank ? shape[at + 1] : 0;
    view.strides[at] = at < view.rank ? strides[at + 1] : 0;
  }
  return view;
}

Tensor Tensor::slice(int dim, std::int64_t begin, std::int64_t end) const {
  check_dimension(*this, "slice", dim);
  if (begin < 0 || begin > end || end > shape[dim]) {
    refuse("Tensor::slice: range is {} to {}; dimension {} needs 0 <= begin <= end <= {}", begin, end, dim, shape[dim]);
  }
  Tensor view = *this;
  view.data = advance(*this, begin * strides[dim]);
  view.shape[dim] = end - begin;
  return view;
}

}  // namespace attnjit
