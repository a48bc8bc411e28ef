// The kernels that prefill adds where its keys must be widened, rotated or transposed. Doing that once, into the
// workspace, spares each tile of queries from doing it again.
#pragma once

#include <optional>

#include "plan/family.h"

namespace attnjit::detail {

struct CopyRecipes {
  Recipe copy, prefill;
  Pick least_reads;  ///< Of a tile, on average, for the copy to pay.
};

std::optional<CopyRecipes> plan_copy(const Spec& spec, const Target& target, Tuner& tuner);

}  // namespace attnjit::detail
