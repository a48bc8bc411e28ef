// Which keys an item sees, as far as that shapes the kernels.
#pragma once

#include <optional>

#include "codegen/recipe.h"
#include "plan/tuner.h"

namespace attnjit::detail {

/// The file of templates/keys/ that says which keys an item sees. The scheduler and both kernels get the same one.
Constant walk_choice(const Spec& spec);

/// Whether a Walk keeps its item's `Steps` in registers, or reads them from shared memory.
Constant held_steps_choice(const Spec& spec, bool in_a_hurry);

/// With `select`, the rows that share a list. No item has more.
std::optional<int> rows_for_list(const Spec& spec);

/// Cuts `most` to a multiple of `step` that wastes few keys of a list of `select`, or of one of its units.
Pick keys_for_units(const Spec& spec, const Pick& most, int step);

}  // namespace attnjit::detail
