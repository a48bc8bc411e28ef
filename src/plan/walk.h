// Which keys an item sees, as far as that shapes the kernels.
#pragma once

#include "codegen/recipe.h"
#include "plan/tuner.h"

namespace attnjit::detail {

/// The file of templates/keys/ that says which keys an item sees. The scheduler and both kernels get the same one.
Constant walk_choice(const Spec& spec);

/// Whether a Walk keeps its item's `Steps` in registers, or reads them from shared memory.
Constant held_steps_choice(const Spec& spec, bool in_a_hurry);

/// A step has the keys of one unit of `select`, so this cuts `most` to a multiple of `step` that wastes few.
Pick keys_for_units(const Spec& spec, const Pick& most, int step);

}  // namespace attnjit::detail
