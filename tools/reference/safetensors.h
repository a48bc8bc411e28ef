// The safetensors format: an 8-byte length, a JSON header, and the tensors' bytes with no gaps.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "reference/host_tensor.h"

namespace attnjit::reference {

using TensorMapping = std::map<std::string, Tensor>;

/// Gives each tensor a buffer of its own in `memory`. A scalar reads as `[1]`. A damaged file is `invalid_argument`.
TensorMapping read_safetensors(const std::filesystem::path& path, HostMemory& memory);

/// The file's bytes, for host views of any strides.
std::string to_safetensors(const TensorMapping& tensors);

}  // namespace attnjit::reference
