// Values at the edges: rows that see nothing, scores out of range, far positions, and results that must be exact.
#include <cmath>
#include <cstdio>

#include "kernels/check.h"
#include "support/formatted.h"

namespace attnjit::test {
namespace {

// Every score of the problem becomes `scale * head_dim * q * k`.
Problem uniform_scores(const std::string& members, const Requests& requests, double q, double k) {
  Problem problem = generate(spec_with(members), requests);
  const Tensor& queries = problem.args.q;
  for (int token = 0; token < queries.shape[0]; ++token) {
    for (int head = 0; head < queries.shape[1]; ++head) {
      for (int c = 0; c < queries.shape[2]; ++c) reference::set(queries, {token, head, c}, q);
    }
  }
  change_cache(problem, problem.args.k, [k](double) { return k; });
  return problem;
}

DEVICE_TEST(DeadMemory, PageTailsAndKeysLeftOfAWindowHoldNan) {
  const Spec spec = spec_with(R"("page_size": 4, "mask": {"window": 21}, "sinks": true)");
  EXPECT_TRUE(computes(rig, generate(spec, {{1, 13}, {13, 13}, {1, 150}, {40, 301}, {3, 130}})));
}

DEVICE_TEST(DeadMemory, LiesLeftOfTheLowestDraftsWindow) {
  const Spec spec = spec_with(R"("page_size": 4, "mask": {"window": 21}, "sinks": true)");
  EXPECT_TRUE(computes(rig, generate(spec, {{5, 1}, {60, 4}, {7, 150}, {70, 301}}, {.q_positions = true})));
}

DEVICE_TEST(EmptyRows, MoreQueriesThanKeys) {
  EXPECT_TRUE(computes(rig, generate(spec_with(), {{2, 1}, {200, 3}, {1, 0}})));
}

DEVICE_TEST(EmptyRows, HaveTheSinkAsTheirLse) {
  const Spec spec = spec_with(R"("page_size": 4, "mask": {"window": 21}, "sinks": true)");
  const Problem problem = generate(spec, {{2, 1}, {70, 3}, {1, 0}});
  reference::set(problem.args.sinks, {1}, -INFINITY);
  reference::set(problem.args.sinks, {2}, 200);
  EXPECT_TRUE(computes(rig, problem));
}

DEVICE_TEST(Range, AScoreOfMinus524288IsNotAMask) {
  EXPECT_TRUE(computes(rig, uniform_scores(R"("dtype": "f16", "scale": 1)", {{1, 1}, {2, 2}, {40, 40}}, 64, -64)));
}

DEVICE_TEST(Range, ADotProductMayExceedF16) {
  EXPECT_TRUE(computes(rig, uniform_scores(R"("dtype": "f16", "scale": 1)", {{1, 700}, {70, 70}}, 32, 32)));
}

// Each tile raises the maximum by less than it takes to refresh a stale one, or by far more.
DEVICE_TEST(Range, ScoresMayRiseOrFallSteadily) {
  for (const double slope : {0.03, -0.03, 1.0, -1.0}) {
    const Problem problem = uniform_scores(R"("dtype": "f16", "scale": 1)", {{1, 900}, {40, 900}}, 1.0 / 128, 0);
    std::int64_t element = 0;
    change_cache(problem, problem.args.k, [&](double) { return slope * static_cast<double>(element++ / 256 % 900); });
    EXPECT_TRUE(computes(rig, problem)) << "slope " << slope;
  }
}

// Large logits make later steps rescale, also where one group of threads computes the weights for another.
DEVICE_TEST(Range, LaterTilesMayRaiseTheMaximum) {
  for (const char* members : {"", R"("kv_dtype": "fp8_e4m3")", R"("dtype": "fp8_e4m3")",
                              R"("heads": 2, "kv_heads": 1, "head_dim": 512, "page_size": 256)",
                              R"("heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true,
                                 "page_size": 64)"}) {
    const Problem problem = generate(spec_with(members), {{1, 600}, {40, 600}}, {.q_gain = 12});
    const Dispatch attention = rig.load(problem.spec);
    DeviceProblem placed(rig.device, problem);
    placed.capacity.splits = 1;
    EXPECT_TRUE(matches(problem, run(rig, attention, placed), expected_of(rig, problem, placed)));
  }
}

DEVICE_TEST(Range, SoftcapIsAccurateForSmallAndLargeLogits) {
  for (const double gain : {1.0, 9.0, 40.0}) {
    EXPECT_TRUE(computes(rig, generate(spec_with(R"("softcap": 50)"), {{1, 600}, {40, 600}}, {.q_gain = gain})));
  }
}

DEVICE_TEST(Range, SoftcapSaturates) {
  for (const double k : {21.0, -21.0}) {
    EXPECT_TRUE(computes(rig, uniform_scores(R"("softcap": 50)", {{1, 70}, {70, 70}}, 21, k)));
  }
}

DEVICE_TEST(Range, RopeAnglesAreAccurateAtAMillion) {
  const Spec spec = spec_with(R"("heads": 1, "kv_heads": 1, "head_dim": 32, "dtype": "f16", "page_size": 128,
                                 "mask": {"window": 200}, "position_encoding": "rope")");
  EXPECT_TRUE(computes(rig, generate(spec, {{1, 131072}, {80, 1 << 20}})));
}

// With positive values the accumulators only grow, and one with too few bits stops taking in new keys.
DEVICE_TEST(Range, Fp8IsAccurateAt128kKeys) {
  if (!settings().runs_slow_cases()) GTEST_SKIP() << "it needs a GPU, or ATTNJIT_TEST_SLOW=1";
  const Spec spec = spec_with(R"("heads": 2, "kv_heads": 1, "dtype": "fp8_e4m3")");
  const Problem problem = generate(spec, {{1, 131072}, {40, 131072}});
  change_cache(problem, problem.args.v, [](double value) { return std::abs(value); });
  const Dispatch attention = load_eager(rig, spec);
  const reference::Expected expected = reference::attend_rows(problem, sample_rows(problem));
  DeviceProblem placed(rig.device, problem);
  placed.capacity.splits = 1;
  for (const int copied : {0, 131072}) {
    if (copied > 0 && rig.arch != Arch::sm_90a) continue;
    placed.capacity.prefill_keys = copied;
    // The rounding of P averages out over so many keys, so the bound is that of the bf16 output.
    EXPECT_TRUE(matches(problem, run(rig, attention, placed), expected, reference::row_tolerance(spec_with())))
        << copied;
  }
}

// One strong key has a value of -1, and all others 1. Each query's logit for it lies further above theirs.
void expect_tail_kept(const Rig& rig, const std::string& dtype, int keys, int strong, double limit, int v_dim = 16) {
  constexpr int queries = 72;
  const Spec spec = spec_with(R"("heads": 1, "kv_heads": 1, "head_dim": 16, "page_size": 0, "mask": "none", "scale": 1,
                                 "out_dtype": "f16", )" +
                              formatted(R"("dtype": "{}", "v_head_dim": {})", dtype, v_dim));
  Problem problem = generate(spec, {{queries, keys}}, {.scales = ProblemOptions::Scales::none});
  problem.capacity.splits = 1;
  const AttentionArgs& args = problem.args;
  change_cache(problem, args.k, [](double) { return 0; });
  change_cache(problem, args.v, [](double) { return 1; });
  const auto gap_of = [](int query) { return std::array{4 + std::floor(query / 6.0), query % 6 / 64.0}; };
  for (int c = 0; c < 2; ++c) {
    reference::set(args.k, {strong, 0, c}, 1);
    reference::set(args.v, {strong, 0, c}, -1);
    for (int query = 0; query < queries; ++query) reference::set(args.q, {query, 0, c}, gap_of(query)[c]);
  }
  const bool copied = v_dim > 128;  // as only then are such values multiplied in FP8
  problem.capacity.prefill_keys = keys;
  DeviceProblem placed(rig.device, problem);
  const Result result = run(rig, copied ? load_eager(rig, spec) : rig.load(spec), placed);
  double worst = 0;
  for (int query = 0; query < queries; ++query) {
    const double weight = std::exp(gap_of(query)[0] + gap_of(query)[1]);
    const double error = reference::get(result.out, {query, 0, 0}) - (keys - 1 - weight) / (keys - 1 + weight);
    EXPECT_LE(std::abs(error), limit) << dtype << ", " << keys << " keys, query " << query;
    worst = std::max(worst, std::abs(error));
  }
  std::printf("%s, %d keys, strong key %d: off by at most %.4f\n", dtype.c_str(), keys, strong, worst);
}

const bool tail_tests_added = [] {
  const auto keys = [] { return settings().runs_slow_cases() ? 1 << 20 : 1 << 16; };
  const auto fp8 = [=](const Rig& rig) {
    expect_tail_kept(rig, "fp8_e4m3", keys(), keys() - 1, 0.05);
    expect_tail_kept(rig, "fp8_e4m3", 1 << 16, 1 << 15, 0.05);
    expect_tail_kept(rig, "fp8_e4m3", 1 << 16, 1 << 15, 0.05, 144);
  };
  const auto f16 = [=](const Rig& rig) { expect_tail_kept(rig, "f16", keys(), keys() - 1, 0.02); };
  return add_device_test("Range", "Fp8KeepsALongDiffuseTail", fp8, Families::hopper) &&
         add_device_test("Range", "F16KeepsALongDiffuseTail", f16);
}();

// The limits are those of docs/limits.md.
DEVICE_TEST(Range, LogitsAreRightUpToTheirLimitAndNanBeyond) {
  for (const auto& [dtype, limit] : {std::pair{"f16", 1.8e8}, {"bf16", 1.4e9}, {"fp8_e4m3", 4e7}}) {
    const std::string members = formatted(R"("dtype": "{}", "scale": 20011, "head_dim": 16)", dtype);
    for (const double sign : {1.0, -1.0}) {
      const auto problem_at = [&](double logit) {
        Problem problem =
            uniform_scores(members, {{1, 700}, {40, 300}}, 32 * sign, std::min(logit / 20011 / 16 / 32, 448.0));
        problem.args.q_scale = problem.args.k_scale = {};
        problem.capacity.splits = 2;
        return problem;
      };
      EXPECT_TRUE(computes(rig, problem_at(0.9 * limit))) << dtype;
      const Result result = run_once(rig, problem_at(3e9));
      for (const int token : {0, 40}) EXPECT_TRUE(std::isnan(reference::get(result.out, {token, 0, 0}))) << dtype;
    }
  }
}

DEVICE_TEST(Bits, DoNotDependOnTiming) {
  const Problem problem = generate(spec_with(), mixed_batch(rig));
  const auto result = [&](std::uint64_t seed) {
    const Rig other(rig.arch, "Bits.DoNotDependOnTiming", settings().seed + seed);
    const Dispatch attention = other.load(problem.spec);
    DeviceProblem placed(other.device, problem);
    placed.capacity.splits = 3;
    return run(other, attention, placed);
  };
  const Result first = result(1);
  for (const int seed : {2, 3, 4}) EXPECT_TRUE(identical(result(seed), first));
}

// Many long requests leave no room for a partial result of each split, so one block takes an item's splits in turn.
void expect_chains_keep_bits(const Rig& rig, const std::string& members, int keys) {
  const Dispatch attention = rig.load(spec_with(R"("batch_invariant": true, )" + members));
  const Spec& spec = attention.spec();
  const int count = (rig.on_gpu ? 132 : 1) * 64 * 1024 / std::max(*spec.v_head_dim, 128) / (2 * 4 * spec.heads) + 1;
  Problem problem = generate(spec, Requests(count, {4, keys, keys}));  // The same pages keep the cache small.
  problem.batch.live_requests = problem.memory.ints({count});
  const auto items_and_result = [&] {
    DeviceProblem placed(rig.device, problem);
    const auto turn = rig.exclusive();
    const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
    attention.run(step, placed.args);
    const detail::WorkHeader header = header_of(*rig.device, step);
    return std::pair(header.lists[0].items + header.lists[1].items, placed.result());
  };
  const auto [chains, chained] = items_and_result();
  reference::set(problem.batch.live_requests, {0}, 1);
  const auto [splits, apart] = items_and_result();
  EXPECT_EQ(3 * chains, splits * count) << members;
  EXPECT_TRUE(matches(problem, apart, reference::attend(problem)));
  const reference::Request first(spec, problem.batch, 0);
  EXPECT_TRUE(reference::identical({first.rows(chained.out), first.rows(chained.lse)},
                                   {first.rows(apart.out), first.rows(apart.lse)}))
      << members;
}

DEVICE_TEST(Bits, OfAnInvariantRequestAreTheSameInAChain) {
  const Rig small(rig.arch, "chains", settings().seed, 1);
  expect_chains_keep_bits(small, R"("sinks": true, "heads": 16, "head_dim": 256, "kv_dtype": "int8")", 4200);
  if (!settings().runs_slow_cases()) return;
  expect_chains_keep_bits(small, R"("heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true)",
                          2100);
}

TEST(Workspace, OfAnInvariantLlamaIsSmall) {
  const Rig rig(Arch::sm_90a, "a large workspace", 0, 132);
  const Dispatch attention = rig.load(spec_with(R"("batch_invariant": true, "heads": 32, "kv_heads": 8)"));
  EXPECT_LT(attention.workspace_bytes({.requests = 1024, .query_tokens = 16384}), 80 << 20);
}

DEVICE_TEST(Bits, OfAnInvariantRequestAreTheSameAloneAndInABatch) {
  Requests requests = mixed_batch(rig);
  requests.insert(requests.end(), {{1, rig.large() ? 70000 : 4500}, {20, 2500}});
  const Problem problem = generate(spec_with(R"("batch_invariant": true)"), requests);
  const Dispatch attention = rig.load(problem.spec);
  DeviceProblem placed(rig.device, problem);
  const Result together = run(rig, attention, placed);
  EXPECT_TRUE(matches(problem, together, expected_of(rig, problem, placed)));

  const Batch all = placed.batch;
  for (const reference::Request& request : reference::live_requests(problem.spec, problem.batch)) {
    if (request.q_len == 0) continue;
    const int i = request.index;
    placed.batch = {.q_indptr = all.q_indptr.slice(0, i, i + 2),
                    .page_table = all.page_table.slice(0, i, i + 1),
                    .kv_lens = all.kv_lens.slice(0, i, i + 1)};
    placed.capacity = {.requests = 1, .query_tokens = problem.capacity.query_tokens, .max_q_len = request.q_len};
    if (i % 2 == 0) placed.capacity.max_sms = 1;
    const Result alone = run(rig, attention, placed);
    EXPECT_TRUE(reference::identical({request.rows(alone.out), request.rows(alone.lse)},
                                     {request.rows(together.out), request.rows(together.lse)}))
        << "request " << i;
  }
}

}  // namespace
}  // namespace attnjit::test
