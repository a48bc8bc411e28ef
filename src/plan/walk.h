#pragma once

#include "codegen/recipe.h"

namespace attnjit::detail {

/// The file of templates/keys/ that says which keys an item sees. The scheduler and both kernels get the same one.
inline Constant walk_choice(const Spec&) {
  return Constant::file("WALK", "keys/range.cuh", "the built-in masks show a span of keys");
}

/// Whether a Walk keeps its item's `Steps` in registers, or reads them from shared memory.
inline Constant held_steps_choice(bool copied) {
  if (copied) return {"using", "HeldSteps", "struct Steps", "a step has no time to wait for shared memory"};
  return {"using", "HeldSteps", "const struct Steps&", "a copy would cost registers"};
}

}  // namespace attnjit::detail
