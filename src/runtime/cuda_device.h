#pragma once

#include <memory>
#include <optional>

#include "attnjit/plan.h"
#include "runtime/device.h"

namespace attnjit::detail {

/// The GPU of this thread's CUDA context. If there is none, device 0's primary context becomes current, as it does with
/// the CUDA runtime. The Device keeps to that context, whichever thread calls it. Throws `no_device`.
std::shared_ptr<Device> open_cuda_device();

/// The best target for a compute capability such as 90, or nothing if no target's cubins run on it.
std::optional<Arch> arch_for(int compute_capability);

/// The target for this thread's CUDA context, if it has one. Never opens or initialises the driver.
std::optional<Arch> current_arch();

/// `current_arch`, else the target for device 0, else nothing. Initialises the driver, but creates no context.
std::optional<Arch> installed_arch();

}  // namespace attnjit::detail
