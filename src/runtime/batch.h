#pragma once

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "runtime/views.h"

namespace attnjit::detail {

/// Checks that the batch has one query form and one key form, and gives it as kernels take it.
BatchParams batch_params(const Spec& spec, const Batch& batch);

/// The batch has ranges exactly if the spec does, and a row of them for each token of `like`, if that is given.
void check_key_ranges(const Spec& spec, const Batch& batch, const Tensor& like = {});

/// For attention: the same, and the batch has positions only if the spec has a use for them.
void check_query_inputs(const Spec& spec, const Batch& batch);

}  // namespace attnjit::detail
