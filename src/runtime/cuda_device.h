#pragma once

#include <memory>
#include <optional>

#include "attnjit/plan.h"
#include "runtime/device.h"

namespace attnjit::detail {

/// The GPU of this thread's CUDA context. If there is none, device 0's primary context becomes current, as it does with
/// the CUDA runtime. Calls use the caller's current context if that is on the same GPU, and otherwise this one.
/// Throws `no_device`.
std::shared_ptr<Device> open_cuda_device();

/// The same for a GPU's primary context, which the CUDA runtime and torch use. The current context stays as it is.
std::shared_ptr<Device> open_primary_context(int ordinal);

/// The target for this thread's CUDA context, if it has one. Never opens or initialises the driver.
std::optional<Arch> current_arch();

/// `current_arch`, else the target for device 0, else nothing. Initialises the driver, but creates no context.
std::optional<Arch> installed_arch();

}  // namespace attnjit::detail
