// The tensor files of `attnjit run`. Each tensor has the name of its field in `Batch` or `AttentionArgs`.
#pragma once

#include "reference/generate.h"
#include "reference/problem.h"
#include "reference/safetensors.h"

namespace attnjit::reference {

/// Whether the file's tensor of that name is a hook's. Where a name is also a field's, `tensors.NAME` and
/// `scalars.NAME` tell the hook's apart.
bool is_hook_input(const Spec& spec, const TensorMapping& tensors, const std::string& name);

/// Checks all that the kernels take on trust, and adds `out` and `lse`. `memory` owns the tensors.
/// Refuses a tensor that is missing, malformed or of no use to the spec.
Problem problem_from(const Spec& spec, TensorMapping tensors, HostMemory memory, CacheLayout layout);

/// The inputs, as `problem_from` takes them.
TensorMapping inputs_of(const Problem& problem, CacheLayout layout);

}  // namespace attnjit::reference
