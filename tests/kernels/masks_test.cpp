// Ranges, lists, the bias and the hooks' inputs, at their edges.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/check.h"
#include "support/graph.h"
#include "support/refusal.h"

namespace attnjit::test {
namespace {

using reference::BiasLayout;
using reference::KeyRange;
using reference::Site;

// Some are those of tests/kernels/variants.cpp, so that they are compiled once.
constexpr const char* with_ranges = R"("mask": {"range": true}, "page_size": 0, "sinks": true)";
constexpr const char* with_bias = R"("bias": "bf16", "mask": "none", "page_size": 0)";
constexpr const char* blocks = R"("select": {"count": 3, "unit": 128, "queries": 128}, "page_size": 0)";
constexpr const char* single_keys = R"("select": {"count": 300}, "head_dim": 64)";
constexpr const char* records = R"("kv_dtype": "fp8_e4m3", "kv_scales": {"block": 128, "tail": 64}, "heads": 4,
    "select": {"count": 300}, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64)";

/// Copies all of a host tensor's buffer over that of a placed one.
void overwrite(const Rig& rig, const Tensor& placed, const Problem& from, const Tensor& tensor) {
  rig.device->upload(placed.data, tensor.data, from.memory.buffer_of(tensor.data).bytes, nullptr);
}

// On Hopper, spare warps write the rows that see nothing. The first batch leaves some blocks no other work.
DEVICE_TEST(Ranges, LeftPaddingGivesZerosAndTheSinks) {
  for (const int pad : {395, 170}) {
    const auto range_of = [=](int request, int) { return KeyRange{request == 1 ? 400 : pad, 400}; };
    EXPECT_TRUE(computes(rig, generate(spec_with(with_ranges), Requests(3, {400, 400}), {.range_of = range_of})))
        << pad;
  }
  const auto nothing = [](int, int) { return KeyRange{5, 5}; };
  EXPECT_TRUE(computes(rig, generate(spec_with(with_ranges), {{200, 200}, {1, 9}}, {.range_of = nothing})));
}

DEVICE_TEST(Ranges, KeysPastTheCacheGiveNanAndNotZeros) {
  const Problem problem = generate(spec_with(with_ranges), {{70, 100}}, {.keys = reference::KeyForm::contiguous});
  reference::set(problem.batch.kv_indptr, {1}, 1 << 30);
  const Result result = run_once(rig, problem);
  for (const Tensor& tensor : {result.out, result.lse}) {
    EXPECT_TRUE(std::ranges::all_of(reference::values(tensor), [](double x) { return std::isnan(x); }));
  }
}

DEVICE_TEST(Ranges, BoundsMayBeAnyIntegers) {
  using Limits = std::numeric_limits<int>;
  const auto range_of = [](int, int query) {
    constexpr int bounds[] = {Limits::min(), -1, 0, 77, 1 << 28, Limits::max()};
    return KeyRange{bounds[query % 6], bounds[query / 6 % 6]};
  };
  EXPECT_TRUE(computes(rig, generate(spec_with(with_ranges), {{72, 150}, {7, 90}}, {.range_of = range_of})));
}

// The scheduler notes a range that all queries of an item have.
DEVICE_TEST(Ranges, OneQueryMayDifferAtOneBound) {
  constexpr int odd_queries[] = {0, 31, 32, 45, 69};
  const auto range_of = [&](int request, int query) {
    if (query != odd_queries[request / 2]) return KeyRange{7, 20};
    return request % 2 == 0 ? KeyRange{12, 20} : KeyRange{7, 14};
  };
  EXPECT_TRUE(computes(rig, generate(spec_with(with_ranges), Requests(10, {70, 100}), {.range_of = range_of})));
}

DEVICE_TEST(Bias, MayHaveAnyStrides) {
  for (const BiasLayout layout : {BiasLayout::exact, BiasLayout::heads_last, BiasLayout::keys_only}) {
    EXPECT_TRUE(computes(rig, generate(spec_with(with_bias), {{70, 301}, {2, 140}, {3, 0}}, {.bias = layout})));
  }
  // One row for each head, read backwards by the query: a bias by distance.
  Problem problem = generate(spec_with(with_bias), {{150, 150}});
  const Tensor rows = problem.memory.allocate(DType::bf16, {8, 299});
  for (int i = 0; i < 8 * 299; ++i) reference::set(rows, {i / 299, i % 299}, i * 37 % 33 / 8.0);
  problem.args.bias = Tensor(reference::address(rows, {0, 149}), DType::bf16, {1, 8, 150, 150}, {0, 299, -1, 1});
  EXPECT_TRUE(computes(rig, problem));
}

// Frameworks hide keys with the lowest finite number, and a padding row has it for every key.
DEVICE_TEST(Bias, OfAnyFiniteSizeGivesNumbers) {
  for (const double low : {-1e4, -1e10, -3.3e38}) {
    Problem problem = generate(spec_with(with_bias), {{40, 200}, {1, 200}}, {.bias = BiasLayout::keys_only});
    for (int j = 0; j < 400; ++j) reference::set(problem.args.bias, {j / 200, 0, 0, j % 200}, j % 200 < 60 ? 0 : low);
    EXPECT_TRUE(computes(rig, problem)) << low;
    for (int j = 0; j < 400; ++j) reference::set(problem.args.bias, {j / 200, 0, 0, j % 200}, low);
    const auto is_finite = [](double x) { return std::isfinite(x); };
    EXPECT_TRUE(std::ranges::all_of(reference::values(run_once(rig, problem).out), is_finite)) << low;
  }
}

DEVICE_TEST(Bias, HidesAKeyWhateverScoreModMakesOfIt) {
  const Spec spec = spec_with(R"("head_dim": 16, "bias": "f16", "score_mod": "fmaxf(score, -1.0f) * 2")");
  const auto twin = [](double score, const Site&) { return std::max(score, -1.0) * 2; };
  EXPECT_TRUE(computes(rig, generate(spec, {{70, 301}, {2, 140}}), {.score_mod = twin}));
}

DEVICE_TEST(Bias, ThatIsTooSmallMakesItsRequestNan) {
  for (const auto& [dim, size] : {std::pair{2, 69}, {3, 149}}) {
    Problem problem = generate(spec_with(with_bias), {{2, 40}, {70, 150}});
    const Result right = run_once(rig, problem);
    problem.args.bias = problem.memory.dense_copy(problem.args.bias.slice(dim, 0, size));
    const Result result = run_once(rig, problem);
    EXPECT_EQ(reference::bytes(result.out.slice(0, 0, 2)), reference::bytes(right.out.slice(0, 0, 2)));
    const auto is_nan = [](double x) { return std::isnan(x); };
    EXPECT_TRUE(std::ranges::all_of(reference::values(result.out.slice(0, 2, 72)), is_nan));
  }
}

DEVICE_TEST(Lists, BadEntriesAndLengthsReadNothing) {
  const auto entries_of = [](int, int, int) { return std::vector<int>{1, -1, -1}; };
  Problem problem = generate(spec_with(blocks), {{200, 300}, {1, 300}}, {.list_lens = true, .entries_of = entries_of});
  const reference::Expected expected = reference::attend(problem);
  for (const int request : {0, 1}) {
    reference::set(problem.args.selected, {request, 0, 0, 1}, 3);
    reference::set(problem.args.selected, {request, 0, 0, 2}, std::numeric_limits<int>::max());
    reference::set(problem.args.selected_lens, {request, 0, 0}, 1 << 30);
  }
  EXPECT_TRUE(matches(problem, run_once(rig, problem), expected));

  // Queries that `selected` has no list for see nothing.
  for (Tensor* lists : {&problem.args.selected, &problem.args.selected_lens}) {
    *lists = problem.memory.dense_copy(lists->slice(1, 0, 1));
  }
  const Result result = run_once(rig, problem);
  EXPECT_TRUE(std::ranges::all_of(reference::values(result.out.slice(0, 128, 200)), [](double x) { return x == 0; }));
}

// Whole steps of a list need no mask, or have no live key, wherever they stand.
DEVICE_TEST(Lists, OfSingleKeysMayBeFullOrHaveGapsAnywhere) {
  const auto entries_of = [](int, int query, int) {
    constexpr KeyRange gaps[] = {{0, 0}, {0, 140}, {100, 300}, {120, 260}, {0, 300}, {0, 299}, {77, 78}};
    std::vector<int> entries(300);
    for (int at = 0; at < 300; ++at) {
      entries[at] = at >= gaps[query].begin && at < gaps[query].end ? -1 - at : (at * 7 + query) % 401;
    }
    return entries;
  };
  for (const char* members : {single_keys, records}) {
    Problem problem = generate(spec_with(members), {{7, 600}, {7, 401}, {4, 50}, {2, 0}}, {.entries_of = entries_of});
    const reference::Expected expected = reference::attend(problem);
    reference::set(problem.args.selected, {6, 0, 77}, std::numeric_limits<int>::max());
    for (const int splits : {1, 3}) {
      problem.capacity.splits = splits;
      EXPECT_TRUE(matches(problem, run_once(rig, problem), expected)) << members << ", " << splits << " splits";
    }
  }
}

// A list whose keys every query sees is checked as a whole. Here one key of each, in any place, lies in the future.
DEVICE_TEST(Lists, OfSingleKeysAreMaskedForOneHiddenKey) {
  const auto entries_of = [](int, int query, int) {
    constexpr int places[] = {0, 3, 127, 128, 255, 256, 299, 150};
    std::vector<int> entries(300);
    std::iota(entries.begin(), entries.end(), 0);
    entries[places[query]] = std::min(401 + query, 407);
    return entries;
  };
  for (const char* members : {single_keys, records}) {
    EXPECT_TRUE(computes(rig, generate(spec_with(members), {{8, 408}}, {.entries_of = entries_of}))) << members;
  }
}

DEVICE_TEST(Lists, ReadRecordsOutsideTheCacheAsZeros) {
  const auto entries_of = [](int, int, int) { return std::vector<int>{0}; };
  const Problem problem = generate(spec_with(records), {{1, 1}, {1, 1}}, {.entries_of = entries_of});
  reference::set(problem.batch.page_table, {0, 0}, -1);
  reference::set(problem.batch.page_table, {1, 0}, static_cast<double>(problem.args.k.shape[0]));
  EXPECT_TRUE(std::ranges::all_of(reference::values(run_once(rig, problem).out), [](double x) { return x == 0; }));
}

DEVICE_TEST(Lists, OfSingleKeysMayChangeUnderOneSchedule) {
  const Spec spec = spec_with(single_keys);
  const Requests requests = {{1, 900}, {20, 350}};
  const Dispatch attention = rig.load(spec);
  DeviceProblem placed(rig.device, generate(spec, requests, {.list_lens = true}));
  const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
  for (const int length : {300, 9, 128}) {
    const auto entries_of = [=](int, int query, int) {
      std::vector<int> entries(length);
      std::iota(entries.begin(), entries.end(), query + 300 - length);
      return entries;
    };
    const Problem layer = generate(spec, requests, {.list_lens = true, .entries_of = entries_of});
    overwrite(rig, placed.batch.page_table, layer, layer.batch.page_table);
    for (const auto tensor : {&AttentionArgs::q, &AttentionArgs::k, &AttentionArgs::v, &AttentionArgs::selected,
                              &AttentionArgs::selected_lens}) {
      overwrite(rig, placed.args.*tensor, layer, layer.args.*tensor);
    }
    attention.run(step, placed.args);
    EXPECT_TRUE(matches(layer, placed.result(), reference::attend(layer))) << length;
  }
}

DEVICE_TEST(Hooks, SeeLengthsScalarsAndStridedTensors) {
  const Spec spec = spec_with(R"hooks("head_dim": 16, "tensors": {"table": {"dtype": "f32", "rank": 3}},
      "scalars": {"gain": "f32", "reach": "int32"}, "score_mod": "score * gain + table(head, q_index, kv_len - 1 - kv_pos)",
      "mask_mod": "kv_pos >= kv_len - q_len - reach")hooks");
  Problem problem = generate(spec, {{70, 400}, {1, 300}}, {.q_positions = true});
  std::vector<double> values(std::size_t{400} * 70 * 8);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * 37 % 33) / 8;
  Tensor table = problem.memory.floats(values, DType::f32, {400, 70, 8}).transpose(0, 2);
  table.data = reference::address(table, {0, 69});
  table.strides[1] *= -1;
  problem.args.tensors = {{"table", table}};
  problem.args.scalars = {{"reach", 140}, {"gain", 0.75}};
  const auto score_mod = [&](double score, const Site& at) {
    return score * 0.75 + reference::get(table, {at.head, at.q_index, at.kv_len - 1 - at.kv_pos});
  };
  const auto mask_mod = [](const Site& at) { return at.kv_pos >= at.kv_len - at.q_len - 140; };
  EXPECT_TRUE(computes(rig, problem, {.score_mod = score_mod, .mask_mod = mask_mod}));

  const auto refused = [&](const char* part) {
    return fails_with(ErrorCode::invalid_argument, part, [&] { run_once(rig, problem); });
  };
  problem.args.scalars[0].value = 0.5;
  EXPECT_TRUE(refused("scalar reach is 0.5; accepted: a whole number"));
  problem.args.scalars = {{"reach", 1}};
  EXPECT_TRUE(refused("scalar gain is missing"));
  problem.args.tensors[0].tensor.strides[0] = 1 << 30;
  EXPECT_TRUE(refused("accepted with a rank: up to 2^32"));
  problem.args.tensors = {{"table", table.select(0, 0)}};
  EXPECT_TRUE(refused("table has shape [70, 400]"));
}

// Release 0.1.0 let a spec give its tensors these names.
DEVICE_TEST(Hooks, ATensorMayHideTheNameOfALength) {
  const Spec spec =
      spec_with(R"("head_dim": 16, "tensors": {"kv_len": "int32"}, "mask_mod": "kv_pos < kv_len[request]")");
  Problem problem = generate(spec, {{40, 90}, {1, 50}});
  problem.args.tensors = {{"kv_len", problem.memory.ints({60, 7})}};
  EXPECT_TRUE(computes(rig, problem, {.mask_mod = [](const Site& at) { return at.kv_pos < (at.request ? 7 : 60); }}));
}

DEVICE_TEST(Refusals, OfMasksThatDoNotFitTheSpec) {
  const Requests requests = {{3, 40}};
  const auto refused = [&](const char* members, const char* part, void (*change)(Problem&)) {
    Problem problem = generate(spec_with(members), requests);
    change(problem);
    return fails_with(ErrorCode::invalid_argument, part, [&] { run_once(rig, problem); });
  };
  EXPECT_TRUE(refused(with_ranges, "key_ranges is missing", [](Problem& p) { p.batch.key_ranges = {}; }));
  EXPECT_TRUE(refused(with_ranges, "key_ranges has shape [2, 2]", [](Problem& p) { p.batch.key_ranges.shape[0] = 2; }));
  EXPECT_TRUE(refused(with_bias, "no mask.range", [](Problem& p) { p.batch.key_ranges = p.batch.q_indptr; }));
  EXPECT_TRUE(refused(with_bias, "bias is missing", [](Problem& p) { p.args.bias = {}; }));
  EXPECT_TRUE(refused(with_bias, "bias has shape [1, 4, 3, 40]", [](Problem& p) { p.args.bias.shape[1] = 4; }));
  EXPECT_TRUE(refused(with_ranges, "the spec has no bias", [](Problem& p) { p.args.bias = p.args.q; }));
  EXPECT_TRUE(refused(blocks, "selected is missing", [](Problem& p) { p.args.selected = {}; }));
  EXPECT_TRUE(refused(blocks, "count = 3", [](Problem& p) { p.args.selected.shape[3] = 2; }));
  EXPECT_TRUE(
      refused(with_ranges, "the spec has no select", [](Problem& p) { p.args.selected_lens = p.batch.q_indptr; }));
}

DEVICE_TEST(Launches, OneGraphServesEveryMask) {
  if (!rig.on_gpu) GTEST_SKIP() << "it needs a GPU";
  const Spec spec =
      spec_with(R"("select": {"count": 5, "unit": 64, "queries": 64}, "mask": {"range": true}, "page_size": 0)");
  const Requests requests = {{700, 900}, {1, 2000}};
  const Dispatch attention = rig.load(spec);
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, generate(spec, requests, {.list_lens = true}));
  const Workspace workspace = placed.workspace(attention);
  const auto stream = make_stream();
  const auto graph = capture(stream.get(), [&] {
    attention.run(attention.schedule(placed.batch, placed.capacity, workspace, stream.get()), placed.args,
                  stream.get());
  });
  for (const std::uint64_t seed : {1, 2, 3}) {
    const Problem problem = generate(spec, requests, {.seed = seed, .list_lens = true});
    overwrite(rig, placed.batch.key_ranges, problem, problem.batch.key_ranges);
    for (const auto tensor : {&AttentionArgs::q, &AttentionArgs::k, &AttentionArgs::v, &AttentionArgs::selected,
                              &AttentionArgs::selected_lens}) {
      overwrite(rig, placed.args.*tensor, problem, problem.args.*tensor);
    }
    placed.poison_outputs();
    detail::check(detail::driver().cuGraphLaunch(graph.get(), stream.get()), "launching a graph");
    EXPECT_TRUE(matches(problem, placed.result(stream.get()), reference::attend(problem))) << seed;
  }
}

}  // namespace
}  // namespace attnjit::test
