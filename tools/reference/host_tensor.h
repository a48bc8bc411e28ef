// Host tensors are ordinary `Tensor` views whose memory a `HostMemory` owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "attnjit/tensor.h"
#include "runtime/elements.h"

namespace attnjit::reference {

using detail::Shape;
using detail::shape_of;
/// Leading coordinates. Those left out are 0, so `{token, head}` is the start of a row.
using Index = std::initializer_list<std::int64_t>;

/// Copies share their buffers.
class HostMemory {
 public:
  struct Buffer {
    std::shared_ptr<std::byte> data;
    std::size_t bytes = 0;
  };

  /// Dense, in a buffer of its own, with every byte `fill`. Zeros cost nothing until they are touched.
  Tensor allocate(DType dtype, const Shape& shape, std::uint8_t fill = 0);
  /// One-dimensional unless a shape is given.
  Tensor ints(const std::vector<int>& values, const Shape& shape = {});
  Tensor floats(const std::vector<double>& values, DType dtype = DType::f32, const Shape& shape = {});
  /// A dense copy of any host view.
  Tensor dense_copy(const Tensor& tensor);

  const Buffer& buffer_of(const void* pointer) const;

 private:
  std::vector<Buffer> buffers_;
};

/// Such as "bf16 [3, 8, 128]".
std::string describe(const Tensor& tensor);

/// Checks the index against the shape.
std::byte* address(const Tensor& tensor, Index index);
double get(const Tensor& tensor, Index index);
void set(const Tensor& tensor, Index index, double value);
/// An element of an int32 tensor.
int get_int(const Tensor& tensor, Index index);

/// All elements, in row-major order.
std::vector<double> values(const Tensor& tensor);
/// The stored bytes of all elements, in row-major order.
std::vector<std::byte> bytes(const Tensor& tensor);

}  // namespace attnjit::reference
