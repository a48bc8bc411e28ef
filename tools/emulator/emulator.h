// Runs generated kernels on the CPU, more strictly than a GPU does. docs/emulator.md lists what it checks.
#pragma once

#include <cstdint>
#include <memory>

#include "attnjit/plan.h"
#include "runtime/device.h"

namespace attnjit::emulator {

struct Options {
  Arch arch = Arch::sm_90a;  ///< The GPU to pose as.
  int sms = 4;               ///< Blocks run side by side as far as these hold them, up to 8192 threads.
  std::uint64_t seed = 0;    ///< Fixes the order in which threads and blocks take turns.
};

/// A device for `PlannerOptions::device`. Its memory is host memory from `allocate`, and kernels may touch no other.
/// A launch runs to its end in the calling thread. A fault is thrown from there, as `ErrorCode::device_failed`.
std::shared_ptr<detail::Device> make_device(const Options& options = {});

/// Lets the kernels of an emulated device use the caller's own memory too, for as long as the result lives.
std::shared_ptr<const void> lend(detail::Device& device, const void* data, std::size_t bytes);

}  // namespace attnjit::emulator
