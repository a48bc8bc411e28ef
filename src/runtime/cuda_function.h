#pragma once

#include <memory>
#include <string>

#include "runtime/device.h"
#include "runtime/driver.h"

namespace attnjit::detail {

/// Loads a cubin, so that its first launch can be captured in a graph. Each distinct cubin is loaded once and kept
/// until the process ends, because a graph may outlive every handle, and unloading would end a capture under way.
std::unique_ptr<Function> load_cuda_function(const Home& home, const DeviceInfo& gpu, const LaunchRecord& record,
                                             const std::string& cubin);

}  // namespace attnjit::detail
