#pragma once

#include <string>
#include <string_view>

#include "codegen/recipe.h"

namespace attnjit::detail {

/// Each part of a rendered source starts with a line of this prefix and the part's path, such as "ptx/math.cuh",
/// and runs to the next such line. Only parts under "ptx/" hold inline assembly.
constexpr std::string_view section_prefix = "// ======== ";

/// The kernel as one file: a header comment, the constants that it uses, and the entry template below everything
/// that it includes, each file once. `#include "x"  // if NAME` (or `if !NAME`) counts only where that flag holds,
/// and KERNEL_NAME in the entry template becomes the kernel's name.
std::string render(const Recipe& recipe, const Spec& spec, Arch arch);

}  // namespace attnjit::detail
