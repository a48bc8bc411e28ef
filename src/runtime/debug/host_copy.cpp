#include "runtime/debug/host_copy.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/checks.h"

namespace attnjit::detail {
namespace {

/// Of the dimensions with several indices, the one whose steps are longest.
int outermost_dim(const Tensor& tensor) {
  const auto step = [&](int dim) { return tensor.shape[dim] > 1 ? std::abs(tensor.strides[dim]) : 0; };
  int outermost = 0;
  for (int dim = 1; dim < tensor.rank; ++dim) outermost = step(dim) > step(outermost) ? dim : outermost;
  return outermost;
}

}  // namespace

HostCopy::HostCopy(DType dtype, const Shape& shape, std::uint8_t fill) : view_(nullptr, dtype, shape) {
  bytes_.resize(view_.elements() * element_bytes(dtype), std::byte{fill});
  view_.data = bytes_.data();
}

HostCopy::HostCopy(Device& device, const Tensor& tensor, Stream stream) {
  if (!tensor) return;
  *this = HostCopy(tensor.dtype, shape_of(tensor));
  download(device, tensor, view_, stream);
}

std::int64_t HostCopy::operator[](std::int64_t index) const {
  return view_.dtype == DType::int64 ? static_cast<const std::int64_t*>(view_.data)[index]
                                     : static_cast<const std::int32_t*>(view_.data)[index];
}

void download(Device& device, const Tensor& from, const Tensor& to, Stream stream) {
  constexpr std::int64_t cheap_bytes = 64 * 1024;  // Fewer take as long, since each download waits.
  const std::span<const std::byte> extent = extent_of(from);
  if (extent.empty()) return;
  if (std::ssize(extent) > std::max(cheap_bytes, 4 * from.elements() * element_bytes(from.dtype))) {
    const int dim = outermost_dim(from);
    const std::int64_t size = from.shape[dim];
    download(device, from.slice(dim, 0, size / 2), to.slice(dim, 0, size / 2), stream);
    download(device, from.slice(dim, size / 2, size), to.slice(dim, size / 2, size), stream);
    return;
  }
  std::vector<std::byte> staged(extent.size());
  device.download(staged.data(), extent.data(), extent.size(), stream);
  Tensor on_host = from;
  on_host.data = staged.data() + (static_cast<const std::byte*>(from.data) - extent.data());
  copy_elements(on_host, to);
}

}  // namespace attnjit::detail
