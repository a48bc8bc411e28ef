// Which plans and cubins a GPU can run.
#pragma once

#include <optional>
#include <string>

#include "attnjit/plan.h"
#include "jit/device_info.h"

namespace attnjit::detail {

/// The best target for the GPU, or nothing if it is too old.
std::optional<Arch> arch_for(const DeviceInfo& gpu);

/// Throws `unsupported` unless the GPU has the plan's instructions and enough shared memory.
void check_runs_on(const Plan& plan, const DeviceInfo& gpu);

/// Whether a cubin that was compiled for `arch` itself runs on this GPU.
bool cubin_runs_on(Arch arch, const DeviceInfo& gpu);

/// What to compile a plan for so that it runs on this GPU: its own target if that will do, else the GPU's model.
std::string compile_target(Arch arch, const DeviceInfo& gpu);

}  // namespace attnjit::detail
