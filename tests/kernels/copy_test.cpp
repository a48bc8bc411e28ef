// Prefill over a copy of the keys, which `Capacity::prefill_keys` makes room for.
#include <cmath>

#include "kernels/check.h"

namespace attnjit::test {
namespace {

Problem with_room(Problem problem) {
  problem.capacity.prefill_keys = reference::prefill_keys(problem);
  return problem;
}

void expect_copied(const Rig& rig, const std::string& members, const ProblemOptions& options) {
  Requests requests = mixed_batch(rig);
  requests.insert(requests.end(), {{70, 0}, {90, 20}, {66, 700}});
  const Problem problem = with_room(generate(spec_with(members), requests, options));
  const detail::WorkHeader header = checked_header(rig, load_eager(rig, problem.spec), problem);
  EXPECT_GT(header.copied_list.items, 0);
  EXPECT_EQ(header.lists[detail::PREFILL_LIST].items, 0);
}

const bool cases_added = [] {
  using reference::KeyForm;
  struct Case {
    const char *name, *members;
    ProblemOptions options{};
    bool slow = true;
  };
  const Case cases[] = {
      {"Fp8Cache",
       R"("kv_dtype": "fp8_e4m3")",
       {.own_v_table = true, .scales = ProblemOptions::Scales::per_head},
       false},
      {"Fp8Dim256", R"("dtype": "fp8_e4m3", "head_dim": 256, "page_size": 0)", {.keys = KeyForm::linear_rows}, false},
      {"Fp8", R"("dtype": "fp8_e4m3", "head_dim": 80, "page_size": 5, "mask": {"chunk": 150})", {.keys = KeyForm::csr}},
      {"RotatedSinkTokens",
       R"("kv_dtype": "nvfp4", "position_encoding": "rope", "mask": {"window": 100, "sink_tokens": 4})"},
  };
  for (const Case& each : cases) {
    if (each.slow && !settings().runs_slow_cases()) continue;
    const auto body = [each](const Rig& rig) { expect_copied(rig, each.members, each.options); };
    add_device_test("Copy", each.name, body, Families::hopper);
  }
  return true;
}();

void expect_left_out_without_room(const Rig& rig) {
  Problem problem = generate(spec_with(R"("kv_dtype": "fp8_e4m3")"), {{100, 600}, {1, 3000}});
  const Dispatch attention = load_eager(rig, problem.spec);
  const std::size_t without = attention.workspace_bytes(problem.capacity);
  for (const auto& [keys, tiles] : {std::pair{0, 0}, {300, 0}, {600, 5}}) {
    problem.capacity.prefill_keys = keys;
    EXPECT_EQ(checked_header(rig, attention, problem).copied_tiles.items, tiles) << keys;
    EXPECT_EQ(attention.workspace_bytes(problem.capacity) > without, keys > 0);
  }
}

// A short chunk reads each tile only a few times.
void expect_made_where_it_pays(const Rig& rig) {
  const Spec spec = spec_with(R"("kv_dtype": "fp8_e4m3")");
  const auto copied_tiles = [&](const Requests& requests) {
    return scheduled_header(rig, rig.load(spec), with_room(generate(spec, requests, {.fill = false})))
        .copied_tiles.items;
  };
  EXPECT_EQ(copied_tiles({{8192, 8192}}), 64);
  EXPECT_EQ(copied_tiles(Requests(32, {64, 8192})), 0);
}

// The keys of a step share a logit, so their FP8 weights are exact only if the shift moves at every step.
void expect_short_rows_exact(const Rig& rig) {
  constexpr int queries = 72, steps = 4, step_keys = 128;
  const Spec spec = spec_with(R"("heads": 1, "kv_heads": 1, "head_dim": 16, "page_size": 0, "mask": "none", "scale": 1,
                                 "out_dtype": "f16", "dtype": "fp8_e4m3", "v_head_dim": 144)");
  Problem problem = with_room(generate(spec, {{queries, steps * step_keys}}, {.scales = ProblemOptions::Scales::none}));
  problem.capacity.splits = 1;
  const AttentionArgs& args = problem.args;
  change_cache(problem, args.k, [](double) { return 0; });
  for (int key = 0; key < steps * step_keys; ++key) {
    const int step = key / step_keys;
    reference::set(args.k, {key, 0, 0}, step);
    reference::set(args.v, {key, 0, 0}, step % 2);
  }
  const auto rise_of = [](int query) { return query % 16 / 32.0; };
  for (int query = 0; query < queries; ++query) reference::set(args.q, {query, 0, 0}, rise_of(query));
  DeviceProblem placed(rig.device, problem);
  const Result result = run(rig, load_eager(rig, spec), placed);
  for (int query = 0; query < queries; ++query) {
    EXPECT_NEAR(reference::get(result.out, {query, 0, 0}), 1 / (1 + std::exp(-rise_of(query))), 2e-3) << query;
  }
}

const bool rules_added =
    add_device_test("Copy", "Fp8WeighsEachStepOfAShortRowAnew", expect_short_rows_exact, Families::hopper) &&
    add_device_test("Copy", "IsLeftOutWithoutRoom", expect_left_out_without_room, Families::hopper) &&
    add_device_test("Copy", "IsMadeWhereItPays", expect_made_where_it_pays, Families::hopper);

DEVICE_TEST(Copy, TakesNoRoomForAPlainCache) {
  const Dispatch attention = rig.load(spec_with());
  EXPECT_EQ(attention.workspace_bytes({.requests = 4, .query_tokens = 8192, .prefill_keys = 1 << 20}),
            attention.workspace_bytes({.requests = 4, .query_tokens = 8192}));
}

}  // namespace
}  // namespace attnjit::test
