#include "c/tensors.h"

#include <algorithm>

#include "c/enums.h"

namespace attnjit::c {

static_assert(ATTNJIT_MAX_RANK == Tensor::max_rank);

Tensor from_c(const attnjit_tensor& tensor) {
  if (tensor.reserved != 0) refuse("reserved is {}; accepted: 0", tensor.reserved);
  if (tensor.rank == 0 && tensor.data == nullptr) return {};
  if (tensor.rank < 1 || tensor.rank > ATTNJIT_MAX_RANK) {
    refuse("rank is {}; accepted: 1 to {}, or 0 with a null pointer for no tensor", tensor.rank, ATTNJIT_MAX_RANK);
  }
  const std::optional<DType> dtype = from_c("dtype", tensor.dtype);
  if (!dtype) refuse("dtype is not set");

  const std::span<const std::int64_t> shape(tensor.shape, tensor.rank);
  const std::span<const std::int64_t> strides(tensor.strides, tensor.rank);
  if (tensor.strided != 0) return {tensor.data, *dtype, shape, strides};
  if (std::ranges::count(strides, 0) != tensor.rank) refuse("strides are given, but strided is 0; set it to 1");
  return {tensor.data, *dtype, shape};
}

attnjit_tensor to_c(const Tensor& tensor) {
  attnjit_tensor converted{};
  if (!tensor) return converted;
  converted.data = tensor.data;
  converted.dtype = to_c(tensor.dtype);
  converted.rank = tensor.rank;
  std::ranges::copy(tensor.shape, converted.shape);
  std::ranges::copy(tensor.strides, converted.strides);
  converted.strided = 1;
  return converted;
}

}  // namespace attnjit::c
