#pragma once

#include "codegen/recipe.h"

namespace attnjit::detail {

/// attention/hooks.cuh: the spec's `score_mod` and `mask_mod` as functions. Each expression stands unchanged between
/// the lines `// begin NAME` and `// end NAME`, so that a compile error can be traced to the user's own text.
SourceFile hooks(const Spec& spec);

}  // namespace attnjit::detail
