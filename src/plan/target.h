#pragma once

#include <span>
#include <string_view>

#include "attnjit/plan.h"

namespace attnjit::detail {

constexpr int kib = 1024;

/// What attnjit knows of a GPU generation.
struct Target {
  Arch arch;
  std::string_view name;
  int capability;  ///< Of the GPUs that it is named after: 90 for Hopper.
  int shared_bytes_per_block;
  bool tegra = false;  ///< Its cubins run on no other model, and it runs no other's.

  /// Each resident block costs 1 KiB more than it asks for.
  int shared_bytes_per_sm() const { return shared_bytes_per_block + kib; }
  bool dependent_launch() const { return capability >= 90; }
  bool fp8_conversions() const { return capability >= 89; }
};

/// From the oldest to the newest.
std::span<const Target> targets();

const Target& target_of(Arch arch);

}  // namespace attnjit::detail
