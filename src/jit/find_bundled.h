// Looks for a plan's kernels in bundles.
#pragma once

#include <span>
#include <string>

#include "attnjit/plan.h"
#include "jit/builder.h"
#include "jit/bundle_format.h"
#include "jit/device_info.h"

namespace attnjit::detail {

/// The entry for the newest target that computes what the plan does and runs on the GPU, or null.
const BundleEntry* find_bundled(std::span<const Bundle> bundles, const Plan& plan, const DeviceInfo& gpu,
                                const Builder& reporter);

/// For a message: why none was found, and the command that makes one.
std::string how_to_bundle(std::span<const Bundle> bundles, const Plan& plan, const DeviceInfo& gpu);

}  // namespace attnjit::detail
