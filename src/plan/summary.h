// What a kernel computes, in words, for the top of its source. Each text follows only keys that its kernel uses.
#pragma once

#include <string>

#include "attnjit/plan.h"

namespace attnjit::detail {

std::string attention_summary(const Spec& spec);

/// For `append` and `mla_append`.
std::string write_summary(const Spec& spec);

}  // namespace attnjit::detail
