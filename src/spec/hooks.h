#pragma once

#include <string_view>

#include "attnjit/spec.h"

namespace attnjit::detail {

/// Checks `score_mod`, `mask_mod`, `tensors` and `scalars`, and sorts the last two by name.
void resolve_hooks(Spec& spec);

/// Whether a checked hook has the word outside its comments.
bool hook_uses(std::string_view code, std::string_view word);

}  // namespace attnjit::detail
