// Which file of templates/formats/ reads and writes a spec's cache.
#pragma once

#include <vector>

#include "codegen/recipe.h"

namespace attnjit::detail {

Constant format_choice(const Spec& spec);

/// What the Format and its users need to know of `kv_scales`.
std::vector<Constant> format_facts(const Spec& spec);

}  // namespace attnjit::detail
