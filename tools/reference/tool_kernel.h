#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "runtime/device.h"

namespace attnjit::reference {

/// Compiles and loads a small kernel of the tools' own, which takes one struct and uses no shared memory.
std::unique_ptr<detail::Function> load_tool_kernel(detail::Device& device, const std::string& name, int threads,
                                                   const std::string& source,
                                                   const std::optional<std::filesystem::path>& cache_dir = {});

template <class Params>
void launch(const detail::Function& kernel, int blocks, const Params& params) {
  if (blocks > 0) kernel.launch({.blocks = blocks, .params = &params, .params_bytes = sizeof params});
}

}  // namespace attnjit::reference

/// Defines a struct for the host, and `name##_source` with the same definition as text for a kernel.
#define ATTNJIT_KERNEL_PARAMS(name, ...) \
  struct name {                          \
    __VA_ARGS__                          \
  };                                     \
  constexpr const char* name##_source = "struct " #name " {" #__VA_ARGS__ "};\n"
