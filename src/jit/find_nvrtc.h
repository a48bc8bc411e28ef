#pragma once

#include <filesystem>

namespace attnjit::detail {

struct NvrtcSearch {
  /// The library, its folder, or an installation that holds it. If set, nothing else is tried.
  std::filesystem::path given{};
  /// The driver's CUDA version, such as 12, or 0 if unknown. An NVRTC that is no newer is preferred.
  int driver_major = 0;
};

/// The file of NVRTC 12 or 13, found without loading it. Throws `no_compiler`. docs/install.md lists the places tried.
std::filesystem::path find_nvrtc(const NvrtcSearch& search);

}  // namespace attnjit::detail
