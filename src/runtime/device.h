// The seam between attnjit and whatever runs its kernels: the CUDA driver, or the emulator.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "attnjit/plan.h"
#include "attnjit/tensor.h"
#include "codegen/launch_record.h"
#include "jit/compiler.h"
#include "jit/device_info.h"

namespace attnjit::detail {

/// A tiled TMA view with the 128-byte swizzle, whose elements outside `shape` read as zero. Innermost dimension first.
struct TensorMapShape {
  const void* data = nullptr;
  int element_bytes = 0;
  std::array<std::uint64_t, 4> shape{};
  std::array<std::uint64_t, 3> stride_bytes{};  ///< Of dimensions 1 to 3.
  std::array<std::uint32_t, 4> box{};
};

/// How a launch is ordered after the previous kernel of its stream.
enum class Order {
  serial,  ///< It starts when the previous kernel has finished.
  early,   ///< It may start sooner, and each thread calls `wait_for_previous_kernel` before it touches global memory.
  /// It works beside the previous kernel, which has itself waited before letting it start. Each block calls
  /// `load_acquiring` before it reads, and one thread still calls `wait_for_previous_kernel`, so that its end implies
  /// the end of both.
  beside,
};

struct Launch {
  int blocks = 0;
  const void* params = nullptr;  ///< The kernel's one argument.
  std::size_t params_bytes = 0;
  Order order = Order::serial;
  Stream stream = nullptr;
};

/// A loaded kernel. Threads and shared memory are those of its LaunchRecord.
class Function {
 public:
  virtual ~Function() = default;
  virtual void launch(const Launch& launch) const = 0;
};

/// A copy from the host to the device.
struct Upload {
  void* to = nullptr;
  const void* from = nullptr;
  std::size_t bytes = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// The compiler whose output `load` takes, or null if it takes NVRTC's cubins, and PTX.
  virtual std::shared_ptr<const Compiler> compiler() const = 0;
  virtual std::unique_ptr<Function> load(const LaunchRecord& record, const std::string& code) = 0;
  /// Fills the 128 bytes at `map`.
  virtual void encode_tensor_map(void* map, const TensorMapShape& shape) const = 0;

  // Memory, for the page allocator, the tools and the tests. Allocations are aligned to 256 bytes.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* data) noexcept = 0;
  /// Ordered on the stream, for which it does not wait. The sources may be reused once this returns.
  virtual void queue_uploads(std::span<const Upload> uploads, Stream stream) {
    for (const auto& [to, from, bytes] : uploads) upload(to, from, bytes, stream);
  }
  /// These two are ordered on the stream, and complete once they return.
  virtual void upload(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void fill(void* to, std::uint8_t value, std::size_t bytes, Stream stream) = 0;
  /// Waits for the stream, and throws if a kernel failed.
  virtual void synchronize(Stream stream) = 0;
  /// Whether the stream's work goes into a CUDA graph.
  virtual bool is_capturing(Stream) const { return false; }
  /// The number of the stream's capture, which no other in the process has.
  virtual std::optional<std::uint64_t> capture_id(Stream) const { return std::nullopt; }
  /// Later work of `stream` waits for what `other` holds now.
  virtual void order_after(Stream /*stream*/, Stream /*other*/) {}
};

/// Device memory with no initial value, which is released with its last owner.
template <class T>
std::shared_ptr<T> device_array(const std::shared_ptr<Device>& device, std::size_t count) {
  return {static_cast<T*>(device->allocate(sizeof(T) * count)), [device](T* data) { device->release(data); }};
}

}  // namespace attnjit::detail
