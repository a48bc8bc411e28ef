// What the attention tests share: specs, batches, and the judgement of a run.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "reference/generate.h"
#include "reference/runner.h"
#include "runtime/params.h"
#include "support/rig.h"

namespace attnjit::test {

using reference::DeviceProblem;
using reference::generate;
using reference::Problem;
using reference::ProblemOptions;
using reference::Result;
using Requests = std::vector<reference::Lengths>;

/// 8 heads over 2 of dim 128, bf16, causal, in pages of 16, with these JSON members in place of those.
/// Each distinct spec costs a compile, so tests share them where they can.
Spec spec_with(const std::string& members = "");

/// Decode, prefill, chunked prefill, draft tokens and an empty request, none of them a whole number of tiles or pages.
Requests mixed_batch(const Rig& rig);

/// Schedules and runs once, on a new workspace of the exact size and on poisoned outputs.
Result run(const Rig& rig, const Dispatch& attention, DeviceProblem& placed);

/// Places the problem, loads its spec and runs it.
Result run_once(const Rig& rig, const Problem& problem);

/// The float64 reference, or for a large problem on a GPU, the naive kernel.
reference::Expected expected_of(const Rig& rig, const Problem& problem, const DeviceProblem& placed,
                                const reference::Hooks& hooks = {});

/// Judges every row, and the padding. The default tolerance is `row_tolerance`.
testing::AssertionResult matches(const Problem& problem, const Result& result, const reference::Expected& expected,
                                 const std::optional<reference::Tolerance>& tolerance = {});

/// Runs the problem and judges the result.
testing::AssertionResult computes(const Rig& rig, const Dispatch& attention, const Problem& problem,
                                  const reference::Hooks& hooks = {});

/// The same, with the usual kernels of its spec.
testing::AssertionResult computes(const Rig& rig, const Problem& problem, const reference::Hooks& hooks = {});

/// Kernels that copy and share keys however few there are, if the spec lets them.
Dispatch load_eager(const Rig& rig, const Spec& spec);

/// What the scheduler has decided.
detail::WorkHeader header_of(detail::Device& device, const Schedule& step);

/// The same for a problem that is only scheduled, and so needs no values.
detail::WorkHeader scheduled_header(const Rig& rig, const Dispatch& attention, Problem problem);

/// The same for a problem, which is also run and judged.
detail::WorkHeader checked_header(const Rig& rig, const Dispatch& attention, const Problem& problem);

/// Sets the keys that some query sees, or their values, to `change(stored value)`.
void change_cache(const Problem& problem, const Tensor& cache, const std::function<double(double)>& change);

}  // namespace attnjit::test
