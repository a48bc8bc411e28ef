// Checks the tensors that hide keys, and the inputs of the hooks.
#pragma once

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "runtime/params.h"

namespace attnjit::detail {

/// An empty tensor borrows the address of `q`.
HookInputs hook_inputs(const Spec& spec, const AttentionArgs& args);

/// For a run, which needs all of the hooks' inputs.
MaskParams mask_params(const Spec& spec, const Batch& batch, const BatchParams& checked, const AttentionArgs& args);

/// For a survey, which needs those of `mask_mod`. An empty tensor borrows an element from `stand_in`.
MaskParams mask_params(const Spec& spec, const Batch& batch, const BatchParams& checked, const MaskArgs& args,
                       const void* stand_in);

}  // namespace attnjit::detail
