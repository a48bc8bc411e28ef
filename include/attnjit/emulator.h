// Runs generated kernels on the CPU, more strictly than a GPU does. It is in a library of its own, attnjit_emulator.
// docs/emulator.md lists what it checks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "attnjit/export.h"
#include "attnjit/plan.h"

namespace attnjit {

namespace detail {
class Device;
}

struct EmulatorOptions {
  Arch arch = Arch::sm_90a;  ///< The GPU to pose as.
  int sms = 4;               ///< Blocks run side by side as far as these hold them, up to 8192 threads.
  std::uint64_t seed = 0;    ///< Fixes the order in which threads and blocks take turns.
};

/// A GPU on the CPU. Its memory is host memory, which the caller reads and writes directly. A launch runs to its end
/// in the calling thread, and throws a fault as `device_failed`. Copies refer to the same GPU.
class ATTNJIT_API Emulator {
 public:
  explicit Emulator(const EmulatorOptions& options = {});

  /// For `PlannerOptions::device` and `PagedCacheOptions::device`.
  const std::shared_ptr<detail::Device>& device() const { return device_; }

  /// The memory is aligned to 256 bytes. Up to 1 GiB, it starts as bytes of 0xFF. Unless it is released, it lasts as
  /// long as anything holds the device.
  void* allocate(std::size_t bytes) const;
  void release(void* data) const noexcept;
  /// Lets kernels use the caller's own memory too, for as long as the result lives.
  [[nodiscard]] std::shared_ptr<const void> lend(const void* data, std::size_t bytes) const;

 private:
  std::shared_ptr<detail::Device> device_;
};

}  // namespace attnjit
