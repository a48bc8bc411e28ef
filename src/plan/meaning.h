#pragma once

#include <string>

#include "attnjit/plan.h"

namespace attnjit::detail {

/// What an operation computes for a resolved spec, as a table for someone who is after a wrong result. It spells out
/// whatever libraries differ in, and leaves out what does not apply.
std::string meaning_of(const Spec& spec, Operation operation);

}  // namespace attnjit::detail
