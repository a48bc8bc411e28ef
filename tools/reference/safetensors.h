// Reading safetensors files. The library writes them.
#pragma once

#include <filesystem>

#include "reference/host_tensor.h"
#include "runtime/debug/safetensors.h"

namespace attnjit::reference {

using detail::Metadata;
using detail::TensorMapping;
using detail::to_safetensors;

/// Gives each tensor a buffer of its own in `memory`. A scalar reads as `[1]`. A damaged file is `invalid_argument`.
TensorMapping read_safetensors(const std::filesystem::path& path, HostMemory& memory);

/// Reads only the header.
Metadata read_metadata(const std::filesystem::path& path);

}  // namespace attnjit::reference
