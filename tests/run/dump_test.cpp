// A dump holds the same problem as its call, in every form of batch, and no more of the cache than that needs.
#include "runtime/debug/dump.h"

#include <gtest/gtest.h>

#include "reference/call_file.h"
#include "reference/runner.h"
#include "support/rig.h"
#include "support/scratch.h"

namespace attnjit::reference {
namespace {

/// Dumps the problem as `run` would, with outputs that no kernel has written, and reads it back.
Call through_a_dump(const Problem& problem) {
  const test::Rig rig(Arch::sm_80);
  const test::ScratchFolder folder;
  const auto program = std::make_shared<detail::Program>();
  program->spec = problem.spec;
  program->device = rig.device;
  program->debug = {.dump_folder = folder.path(), .dumped_calls = {{0, 0}}};
  const DeviceProblem placed(rig.device, problem);
  const Schedule step = Dispatch(program).resume(placed.batch, placed.capacity, {});
  detail::Dump::begin(*program, step, placed.args, nullptr).value().finish(placed.args);
  EXPECT_FALSE(detail::Dump::begin(*program, step, placed.args, nullptr)) << "call 1 was not asked for";
  const std::filesystem::path call = *std::filesystem::directory_iterator(folder.path());
  return read_call(problem.spec, call / detail::dump_call_file, CacheLayout::nhd);
}

Spec small_spec(const std::string& keys) {
  return Spec::from_json(R"({"heads": 4, "kv_heads": 2, "head_dim": 64, )" + keys + "}");
}

TEST(Dump, KeepsEveryFormOfProblem) {
  const std::pair<const char*, ProblemOptions> cases[] = {
      {R"("page_size": 4, "sinks": true, "mask": {"window": 5, "sink_tokens": 2})",
       {.cache = CacheLayout::hnd, .joint_kv = true, .q_positions = true}},
      {R"("page_size": 3, "kv_dtype": "nvfp4", "mask": {"chunk": 8})",
       {.keys = KeyForm::csr, .own_v_table = true, .offset = 2, .dead_requests = 2}},
      {R"("page_size": 4, "mask": {"range": true, "window": 9}, "bias": "f16")", {.bias = BiasLayout::heads_last}},
      {R"("page_size": 4, "mask": {"causal": false, "window_right": 1, "range": true})",
       {.queries = QueryLayout::bshd}},
      {R"("page_size": 4, "select": {"count": 3, "unit": 2}, "kv_dtype": "int8", "kv_scales": {})",
       {.list_lens = true}},
      {R"("page_size": 4, "shared_kv": true, "v_head_dim": 32)", {.split_q = true, .padding_rows = 2, .lse = false}},
      {R"("dtype": "fp8_e4m3", "mask": {"custom": true})", {.unused_rows = 2, .factors_by_request = true}},
      {R"("position_encoding": "alibi")",
       {.keys = KeyForm::linear_rows, .queries = QueryLayout::sbhd, .dead_requests = 2, .alibi_slopes = true}},
      {R"("page_size": 2, "mask": {"range": true, "window": 9, "sink_tokens": 3})", {.q_positions = true}},
      {R"("mask": "none")", {.keys = KeyForm::linear, .cache = CacheLayout::hnd}},
  };
  for (const auto& [keys, options] : cases) {
    const Problem problem = generate(small_spec(keys), {{3, 700}, {0, 0}, {5, 5}, {0, 9}, {4, 2}}, options);
    const Call call = through_a_dump(problem);
    EXPECT_EQ(attend(call.problem).out, attend(problem).out) << keys;
    EXPECT_EQ(bool{call.dumped.value().lse}, options.lse) << keys;
  }
}

TEST(Dump, KeepsOnlyLivePagesAndSharedOnesOnce) {
  const auto pages_kept = [](const char* keys, int shared_keys) {
    return through_a_dump(generate(small_spec(keys), {{1, 400}, {1, 400, shared_keys}, {0, 50}}))
        .problem.args.k.shape[0];
  };
  EXPECT_EQ(pages_kept(R"("page_size": 4)", 396), 101);
  EXPECT_EQ(pages_kept(R"("page_size": 4, "mask": {"window": 8})", 0), 4);
}

TEST(Dump, KeepsTheCapacityAndHookInputsWithTheNamesOfFields) {
  Problem problem = generate(
      small_spec(R"("score_mod": "score * lse + out[head]", "tensors": {"out": "f32"}, "scalars": {"lse": "int32"})"),
      {{2, 9}}, {.zero_padding = false});
  problem.args.tensors = {{"out", problem.memory.floats({1, 2, 3, 4})}};
  problem.args.scalars = {{"lse", -3}};
  problem.capacity = {.requests = 7, .query_tokens = 99, .max_q_len = 5, .splits = 3};
  const Call call = through_a_dump(problem);
  const Capacity& capacity = call.problem.capacity;
  EXPECT_EQ(std::tie(capacity.requests, capacity.query_tokens, capacity.max_q_len, capacity.splits),
            std::tuple(7, 99, 5, 3));
  EXPECT_FALSE(capacity.max_sms || capacity.prefill_keys || call.problem.args.zero_padding);
  EXPECT_EQ(values(call.problem.args.tensors.at(0).tensor), (std::vector<double>{1, 2, 3, 4}));
  EXPECT_EQ(call.problem.args.scalars.at(0).value, -3);
  EXPECT_EQ(shape_of(call.dumped.value().out), shape_of(problem.args.out));
}

}  // namespace
}  // namespace attnjit::reference
