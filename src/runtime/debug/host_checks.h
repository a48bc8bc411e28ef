// The checks of what only the device holds, for the operations other than attention. Each waits for the stream, and
// takes arguments whose shapes have been checked.
#pragma once

#include <functional>

#include "attnjit/indexer.h"
#include "attnjit/mla.h"
#include "runtime/debug/bounds.h"
#include "runtime/program.h"

namespace attnjit::detail {

/// For `append` and `mla_append`. `per_token` is any input with a row for each token.
void check_token_write(const Program& program, const Batch& batch, const Tensor& per_token, const Tensor& slots,
                       const CacheSizes& cache, Stream stream);
void check_gather(const Program& program, const Batch& batch, const MlaGatherArgs& args, Stream stream);
void check_expand(const Program& program, const Batch& batch, const MlaExpandArgs& args, Stream stream);
/// `max_keys` is what the index cache has room for, where it has no pages.
void check_select(const Program& program, const Batch& batch, const SelectArgs& args, int max_keys, Stream stream);

/// Refuses a stream whose work goes into a CUDA graph.
void check_can_wait(const Program& program, Stream stream);

/// Runs a check that ATTNJIT_CHECK has asked for, unless a CUDA graph is being captured.
void run_asked_check(const Program& program, Stream stream, const std::function<void()>& check);

}  // namespace attnjit::detail
