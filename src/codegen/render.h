#pragma once

#include <string>
#include <string_view>

#include "codegen/recipe.h"

namespace attnjit::detail {

/// Each part of a rendered source starts with a line of this prefix and the part's path, such as "ptx/math.cuh",
/// then a blank, and runs to the next such line. Only parts under "ptx/" hold inline assembly.
constexpr std::string_view part_prefix = "// ======== ";

/// The kernel as one file: an opening comment, and then its parts, less the code that its constants rule out.
std::string render(const Recipe& recipe, const Spec& spec, Arch arch);

}  // namespace attnjit::detail
