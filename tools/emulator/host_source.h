#pragma once

#include <string>
#include <string_view>

namespace attnjit::emulator {

/// The symbol under which a compiled kernel gives the size of its parameter.
constexpr const char* params_bytes_symbol = "emulated_params_bytes";

/// A rendered kernel as plain C++: CUDA's builtins are defined above it, each section under "ptx/" is replaced by its
/// twin from host/ptx/, and the parameter is passed by reference. All other lines keep their numbers in `<name>.cu`.
std::string host_source(const std::string& name, std::string_view source);

/// The text of every file under host/, which compiled kernels depend on.
std::string all_host_files();

}  // namespace attnjit::emulator
