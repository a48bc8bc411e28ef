// The opt-in check of what only the device can read: offsets, lengths, page ids and lists.
#pragma once

#include "runtime/debug/clashes.h"
#include "runtime/program.h"

namespace attnjit::detail {

/// `checker` is for the operation `check`.
void check_attention(const Program& checker, const Batch& batch, const AttentionArgs& args, Twins twins, Stream stream);

}  // namespace attnjit::detail
