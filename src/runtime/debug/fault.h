// A value of a batch that lies outside its bounds, as the `check` kernel and the host's checks both report it.
#pragma once

#include <string_view>

#include "runtime/params.h"

namespace attnjit::detail {

#include "common/check.h"

/// `offsets` is the name under which the caller gave the batch's `q_indptr`.
[[noreturn]] void refuse_fault(const Fault& fault, const Batch& batch, std::string_view offsets = "q_indptr");

}  // namespace attnjit::detail
