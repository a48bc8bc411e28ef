#include "reference/host_tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <new>

#include "reference/numbers.h"
#include "support/fail.h"

namespace attnjit::reference {

Tensor HostMemory::allocate(DType dtype, const Shape& shape, std::uint8_t fill) {
  Tensor tensor(nullptr, dtype, shape);
  const auto count = static_cast<std::size_t>(tensor.elements());
  tensor.data = std::calloc(count + 1, element_bytes(dtype));  // One spare, so that no buffer starts at another's end.
  if (tensor.data == nullptr) throw std::bad_alloc();
  buffers_.push_back(
      {{static_cast<std::byte*>(tensor.data), [](std::byte* data) { std::free(data); }}, count * element_bytes(dtype)});
  if (fill != 0) std::memset(tensor.data, fill, buffers_.back().bytes);
  return tensor;
}

Tensor HostMemory::ints(const std::vector<int>& values, const Shape& shape) {
  return floats({values.begin(), values.end()}, DType::int32, shape);
}

Tensor HostMemory::floats(const std::vector<double>& values, DType dtype, const Shape& shape) {
  const Tensor tensor = allocate(dtype, shape.empty() ? Shape{std::ssize(values)} : shape);
  if (tensor.elements() != std::ssize(values)) detail::refuse("{} values for {}", values.size(), describe(tensor));
  const std::size_t size = element_bytes(dtype);
  for (std::size_t i = 0; i < values.size(); ++i) encode(dtype, values[i], address(tensor, {}) + i * size);
  return tensor;
}

Tensor HostMemory::dense_copy(const Tensor& tensor) {
  const Tensor copy = allocate(tensor.dtype, shape_of(tensor));
  detail::copy_elements(tensor, copy);
  return copy;
}

const HostMemory::Buffer& HostMemory::buffer_of(const void* pointer) const {
  for (const Buffer& buffer : buffers_) {
    const std::less_equal<const void*> in_order;
    if (in_order(buffer.data.get(), pointer) && in_order(pointer, buffer.data.get() + buffer.bytes)) return buffer;
  }
  detail::refuse("the tensor at {} does not belong to this HostMemory", pointer);
}

std::string describe(const Tensor& tensor) { return formatted("{} {}", name(tensor.dtype), shape_of(tensor)); }

std::byte* address(const Tensor& tensor, Index index) {
  std::int64_t offset = 0;
  int dim = 0;
  for (const std::int64_t at : index) {
    if (dim >= tensor.rank || at < 0 || at >= tensor.shape[dim]) {
      detail::refuse("index [{}] is outside {}", fmt::join(index, ", "), describe(tensor));
    }
    offset += at * tensor.strides[dim++];
  }
  return static_cast<std::byte*>(tensor.data) + offset * static_cast<std::int64_t>(element_bytes(tensor.dtype));
}

double get(const Tensor& tensor, Index index) { return decode(tensor.dtype, address(tensor, index)); }
void set(const Tensor& tensor, Index index, double value) { encode(tensor.dtype, value, address(tensor, index)); }
int get_int(const Tensor& tensor, Index index) { return static_cast<int>(get(tensor, index)); }

std::vector<double> values(const Tensor& tensor) {
  std::vector<double> all(tensor.elements());
  decode(tensor.dtype, bytes(tensor).data(), all);
  return all;
}

std::vector<std::byte> bytes(const Tensor& tensor) {
  std::vector<std::byte> all(tensor.elements() * element_bytes(tensor.dtype));
  if (tensor)
    detail::copy_elements(tensor, Tensor(all.data(), tensor.dtype, std::span(tensor.shape).first(tensor.rank)));
  return all;
}

}  // namespace attnjit::reference
