#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "reference/attend.h"
#include "runtime/device.h"

namespace attnjit::reference {

/// Runs the spec's own `score_mod` and `mask_mod` for the reference. They are CUDA code, so they run in fp32 on a GPU
/// or in the emulator, in a kernel that does nothing else. For a spec with neither, the device is not used.
Hooks spec_hooks(const Problem& problem, std::shared_ptr<detail::Device> device,
                 const std::optional<std::filesystem::path>& cache_dir = {});

}  // namespace attnjit::reference
