#pragma once

#include "attnjit/plan.h"

namespace attnjit::detail {

constexpr int kib = 1024;

/// What the planner needs to know of a GPU generation.
struct Target {
  Arch arch;
  int shared_bytes_per_block;
  int shared_bytes_per_sm;  ///< Each resident block costs 1 KiB more than it asks for.
  bool dependent_launch;
  bool fp8_conversions;
};

const Target& target_of(Arch arch);

}  // namespace attnjit::detail
