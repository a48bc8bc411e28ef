// Large inputs are drawn, and large outputs scanned, on the device: copying them would take longer than timing them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "reference/noise.h"
#include "reference/runner.h"

namespace attnjit::bench {

class DeviceData {
 public:
  explicit DeviceData(const std::shared_ptr<detail::Device>& device);

  /// A new allocation in `memory` that holds what `noise.fill(seed, 0, ...)` writes on the host.
  void* draw(reference::DeviceMemory& memory, std::size_t bytes, const reference::Noise& noise, std::uint64_t seed);
  /// The same as a dense tensor.
  Tensor draw(reference::DeviceMemory& memory, DType dtype, const reference::Shape& shape,
              const reference::Noise& noise, std::uint64_t seed);
  /// Whether a dense f16 or bf16 tensor holds no NaN and no infinity.
  bool all_finite(const Tensor& tensor);

 private:
  reference::DeviceMemory own_;
  std::unique_ptr<detail::Function> draw_;
  std::unique_ptr<detail::Function> scan_;
  int* flag_;
  std::map<const reference::Noise*, std::uint16_t*> tables_;
};

/// A dense tensor in a new allocation of `memory`, with no initial value.
Tensor new_tensor(reference::DeviceMemory& memory, DType dtype, const reference::Shape& shape);

}  // namespace attnjit::bench
