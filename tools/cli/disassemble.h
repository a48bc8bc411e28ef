#pragma once

#include <string>
#include <string_view>

namespace attnjit::cli {

/// The SASS of a cubin with its source lines noted, from the CUDA toolkit's `nvdisasm`.
std::string disassemble(std::string_view cubin);

}  // namespace attnjit::cli
