#pragma once

#include <optional>
#include <string>

namespace attnjit::detail {

/// What decides which plans and cubins suit a GPU.
struct DeviceInfo {
  std::string name;
  int compute_capability = 0;  ///< 90 for Hopper.
  int sms = 0;
  int shared_bytes_per_block = 0;
  bool integrated = false;
  std::optional<int> ordinal{};  ///< The driver's number for it. An emulator has none.
};

}  // namespace attnjit::detail
