#pragma once

#include "reference/problem.h"

namespace attnjit::reference {

/// Refuses offsets, lengths, visible page ids, mask sizes and scales that would make a kernel fault or give nonsense.
/// The library cannot do this, since they are in device memory. Dtypes and shapes must be right already.
void validate_values(const Problem& problem);

}  // namespace attnjit::reference
