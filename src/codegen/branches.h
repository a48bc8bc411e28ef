#pragma once

#include <vector>

#include "codegen/part.h"

namespace attnjit::detail {

/// Puts the branch taken in place of each `if` that the constants decide, and drops what follows a `return` in it.
/// It finds an `if` that starts its line and has its whole condition there. In a statement of one line, it also
/// settles what the constants decide of the value that is assigned or returned.
void drop_dead_branches(std::vector<Part>& parts, const Recipe& recipe);

}  // namespace attnjit::detail
