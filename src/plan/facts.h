// The constants that follow from a resolved spec. A kernel's source keeps only those that it mentions.
#pragma once

#include <vector>

#include "attnjit/spec.h"
#include "codegen/recipe.h"

namespace attnjit::detail {

/// Heads, dims, dtypes and the page size.
std::vector<Constant> layout_facts(const Spec& spec);

/// The same for the kernels that handle work items, whose heads `select` may keep apart.
std::vector<Constant> item_facts(const Spec& spec);

/// What templates/attention/angles.cuh needs, for a spec with RoPE.
std::vector<Constant> rope_facts(const PositionEncoding& rope);

/// Masks, scales, sinks, position encodings and hooks.
std::vector<Constant> score_facts(const Spec& spec);

inline void extend(std::vector<Constant>& constants, const std::vector<Constant>& more) {
  constants.insert(constants.end(), more.begin(), more.end());
}

}  // namespace attnjit::detail
