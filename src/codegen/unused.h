#pragma once

#include <vector>

#include "codegen/part.h"

namespace attnjit::detail {

/// Keeps the declarations that the entry point or a verbatim part needs, and drops the parts that are left empty.
/// A declaration is needed once kept code mentions its name, and a specialisation once that mentions its types too.
/// Members count singly, except for the data of a `struct`, whose layout may be shared or initialised by position.
void drop_unused(std::vector<Part>& parts);

}  // namespace attnjit::detail
