#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/device.h"
#include "runtime/elements.h"

namespace attnjit::detail {

/// A dense tensor on the host, with its memory.
class HostCopy {
 public:
  HostCopy() = default;
  /// Every byte is `fill`.
  HostCopy(DType dtype, const Shape& shape, std::uint8_t fill = 0);
  /// Waits for the stream. A tensor that is not given has a copy that is not.
  HostCopy(Device& device, const Tensor& tensor, Stream stream);
  HostCopy(HostCopy&&) = default;
  HostCopy& operator=(HostCopy&&) = default;

  explicit operator bool() const { return static_cast<bool>(view_); }
  const Tensor& view() const { return view_; }
  /// An element of an int32 or int64 tensor, in row-major order.
  std::int64_t operator[](std::int64_t index) const;

 private:
  std::vector<std::byte> bytes_;
  Tensor view_;
};

/// From a view on the device to one on the host, with any strides. It passes over large gaps between the elements.
void download(Device& device, const Tensor& from, const Tensor& to, Stream stream);

}  // namespace attnjit::detail
