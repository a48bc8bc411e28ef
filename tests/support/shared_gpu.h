#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "runtime/device.h"

namespace attnjit::test {

/// Held during every call to a device from `open_shared_gpu`. A test takes it to keep the GPU for several calls.
std::recursive_mutex& gpu_mutex();

/// The GPU, for one of several tests that run at once. A kernel's fault fails all later calls of the process, so their
/// errors name the `user` that met it first.
std::shared_ptr<detail::Device> open_shared_gpu(std::string user);

}  // namespace attnjit::test
