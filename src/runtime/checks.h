// Host-side checks of tensor arguments. Each refusal names the tensor, what was found and what is accepted.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "attnjit/tensor.h"

namespace attnjit::detail {

/// One dimension of an expected shape.
struct Extent {
  static constexpr std::int64_t any = -1;
  const char* name = "";
  std::int64_t size = any;
};

/// For a dimension that is broadcast if the tensor has one index there.
inline Extent or_one(Extent extent, const Tensor& tensor, int dim) {
  return dim < std::min(tensor.rank, Tensor::max_rank) && tensor.shape[dim] == 1 ? Extent{extent.name, 1} : extent;
}

/// The tensor is given, has this dtype and shape, and has an aligned pointer if it has elements.
void check_tensor(std::string_view name, const Tensor& tensor, DType dtype, std::span<const Extent> shape);
inline void check_tensor(std::string_view name, const Tensor& tensor, DType dtype,
                         std::initializer_list<Extent> shape) {
  check_tensor(name, tensor, dtype, std::span(shape.begin(), shape.size()));
}

/// Channels are adjacent, and every row starts at a multiple of `alignment` bytes.
void check_rows(std::string_view name, const Tensor& tensor, int alignment);

/// The tensor is row-major with no gaps.
void check_dense(std::string_view name, const Tensor& tensor);

/// No two elements of a tensor that will be written share an address.
void check_distinct(std::string_view name, const Tensor& tensor);

/// The tensor is not given. `why` completes "NAME was given, but ...".
void check_absent(std::string_view name, const Tensor& tensor, std::string_view why);

/// A checked dense array of one dimension.
template <class T>
const T* array_of(std::string_view name, const Tensor& tensor, DType dtype, Extent length) {
  check_tensor(name, tensor, dtype, {length});
  check_dense(name, tensor);
  return static_cast<const T*>(tensor.data);
}

inline std::int64_t element_bytes(DType dtype) { return bits(dtype) / 8; }

}  // namespace attnjit::detail
