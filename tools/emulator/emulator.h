// The emulator as a `Device`, for the tools and tests in this tree. Other programs include <attnjit/emulator.h>.
#pragma once

#include <memory>

#include "attnjit/emulator.h"
#include "runtime/device.h"

namespace attnjit::emulator {

using Options = EmulatorOptions;

/// Its memory is host memory from `allocate`, and kernels may touch no other.
std::shared_ptr<detail::Device> make_device(const Options& options = {});

/// Lets the kernels of an emulated device use the caller's own memory too, for as long as the result lives.
std::shared_ptr<const void> lend(detail::Device& device, const void* data, std::size_t bytes);

}  // namespace attnjit::emulator
