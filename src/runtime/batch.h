#pragma once

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "runtime/views.h"

namespace attnjit::detail {

/// Checks that the batch has one query form and one key form, and gives it as kernels take it.
BatchParams batch_params(const Spec& spec, const Batch& batch);

}  // namespace attnjit::detail
