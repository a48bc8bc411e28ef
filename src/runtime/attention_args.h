#pragma once

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "runtime/params.h"

namespace attnjit::detail {

/// Checks one layer's tensors, and fills all of the kernel's parameters that do not depend on the workspace.
AttentionParams attention_params(const Spec& spec, const Batch& batch, const AttentionArgs& args);

}  // namespace attnjit::detail
