// Lengths and indices that do not fit their tensors. The emulator, and compute-sanitizer on a GPU, report any access
// outside a tensor, since each has an allocation of its own.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/check.h"
#include "support/refusal.h"

namespace attnjit::test {
namespace {

using reference::KeyForm;
using reference::QueryLayout;

const Requests three_requests = {{2, 40}, {70, 150}, {1, 33}};

int& element(const Tensor& tensor, std::int64_t index) { return static_cast<int*>(tensor.data)[index]; }

bool same_rows(const Result& one, const Result& other, int begin, int end) {
  return reference::identical({one.out.slice(0, begin, end), one.lse.slice(0, begin, end)},
                              {other.out.slice(0, begin, end), other.lse.slice(0, begin, end)});
}

struct Overrun {
  const char* name;
  const char* members;
  KeyForm keys;
  void (*make)(const Problem&);  ///< Spoils the last request.
};

// clang-format off
const Overrun overruns[] = {
    {"BlockTable", "",                  KeyForm::block_table, [](const Problem& p) { element(p.batch.kv_lens, 2) = 161; }},
    {"CsrTable",   R"("page_size": 1)", KeyForm::csr,         [](const Problem& p) { ++element(p.batch.page_indptr, 3); }},
    {"Contiguous", R"("page_size": 0)", KeyForm::contiguous,  [](const Problem& p) { element(p.batch.kv_indptr, 3) = 9000; }},
    {"Linear",     R"("page_size": 0)", KeyForm::linear,      [](const Problem& p) { element(p.batch.kv_lens, 2) = 9000; }},
    {"CacheRow",   R"("page_size": 0)", KeyForm::linear_rows, [](const Problem& p) { element(p.batch.cache_rows, 2) = -1; }},
    {"MaskBits",   R"("mask": {"causal": false, "custom": true}, "scale": 0.05)", KeyForm::block_table,
     [](const Problem& p) { element(p.args.mask_indptr, 2) = static_cast<int>(p.args.mask_bits.shape[0]) - 4; }},
};
// clang-format on

void expect_nan_for_the_last_request(const Rig& rig, const Overrun& overrun) {
  for (const int splits : {1, 2}) {
    Problem problem = generate(spec_with(overrun.members), three_requests, {.keys = overrun.keys});
    problem.capacity.splits = splits;
    const Result right = run_once(rig, problem);
    overrun.make(problem);
    const Result result = run_once(rig, problem);
    EXPECT_TRUE(same_rows(result, right, 0, 72));
    EXPECT_TRUE(
        std::ranges::all_of(reference::values(result.out.select(0, 72)), [](double x) { return std::isnan(x); }));
    EXPECT_TRUE(std::isnan(reference::get(result.lse, {72, 0})));
  }
}

DEVICE_TEST(Lengths, RowsThatQLacksAreLeftOut) {
  for (const int splits : {1, 2}) {
    Problem problem = generate(spec_with(), three_requests);
    problem.capacity.splits = splits;
    const Result right = run_once(rig, problem);
    for (const int tokens : {1, 41, 72}) {
      Problem cut = problem;
      for (Tensor* rows : {&cut.args.q, &cut.args.out, &cut.args.lse})
        *rows = cut.memory.dense_copy(rows->slice(0, 0, tokens));
      EXPECT_TRUE(same_rows(run_once(rig, cut), right, 0, tokens)) << tokens << " tokens";
    }
  }
}

DEVICE_TEST(Lengths, AnOverlongRequestTakesNoRoomFromTheOthers) {
  const Problem problem =
      generate(spec_with(R"("batch_invariant": true)"), three_requests, {.queries = QueryLayout::bshd});
  const Result right = run_once(rig, problem);
  element(problem.batch.q_lens, 0) = 1 << 20;
  EXPECT_TRUE(same_rows(run_once(rig, problem), right, 1, 3));
}

DEVICE_TEST(Lengths, APageOutsideTheCacheReadsAsZeros) {
  for (const char* members : {"", R"("page_size": 1)"}) {
    const Problem problem = generate(spec_with(members), {{1, 1}, {70, 1}});
    element(problem.batch.page_table, 0) = -1;
    element(problem.batch.page_table, 1) = static_cast<int>(problem.args.k.shape[0]);
    EXPECT_TRUE(std::ranges::all_of(reference::values(run_once(rig, problem).out), [](double x) { return x == 0; }));
  }
}

// A framework gives an empty tensor a null address, which must not pass for a tensor that was left out.
DEVICE_TEST(Lengths, EmptyTensorsMayHaveNullAddresses) {
  for (const Requests& requests : {Requests{}, Requests{{0, 0}}, Requests{{3, 0}}}) {
    for (const QueryLayout queries : {QueryLayout::thd, QueryLayout::bshd}) {
      for (const char* members : {"", R"("page_size": 0)", R"("page_size": 1)"}) {
        const Problem problem =
            generate(spec_with(members), requests, {.queries = queries, .padding_rows = requests.empty() ? 2 : 0});
        const Dispatch attention = rig.load(problem.spec);
        const auto turn = rig.exclusive();
        DeviceProblem placed(rig.device, problem);
        Batch batch = placed.batch;
        AttentionArgs args = placed.args;
        args.k.shape[0] = args.v.shape[0] = 0;
        reference::for_each_tensor(batch, args, [](const std::string&, Tensor& tensor) {
          if (tensor.elements() == 0) tensor.data = nullptr;
        });
        attention.run(attention.schedule(batch, placed.capacity, placed.workspace(attention)), args);
        EXPECT_TRUE(matches(problem, placed.result(), reference::attend(problem)));
      }
    }
  }
}

// `score_mod` also runs for the keys that `mask_mod` hides, whose indices lie outside the arrays here.
DEVICE_TEST(Lengths, HooksReadNothingOutsideTheirArrays) {
  const Spec spec =
      spec_with(R"("head_dim": 16, "mask_mod": "kv_pos < 2", "score_mod": "score + b[a[kv_pos] + 1] + a[kv_pos]",
                                 "tensors": {"a": "int64", "b": "f32"})");
  Problem problem = generate(spec, {{2, 40}, {70, 3}, {1, 0}});
  problem.args.tensors = {{"a", problem.memory.floats({-1, 0}, DType::int64)}, {"b", problem.memory.floats({0, 2})}};
  const auto biased = [](double score, const reference::Site& at) { return score + (at.kv_pos == 0 ? -1 : 2); };
  EXPECT_TRUE(computes(rig, problem, {biased, [](const reference::Site& at) { return at.kv_pos < 2; }}));

  problem.args.tensors[0].tensor = problem.memory.floats({-1e12, 1e12}, DType::int64);
  problem.args.tensors[1].tensor = problem.memory.allocate(DType::f32, {0});
  if (rig.on_gpu) {
    EXPECT_NO_THROW(run_once(rig, problem));
  } else {
    EXPECT_TRUE(fails_with(ErrorCode::device_failed, "index is out of bounds", [&] { run_once(rig, problem); }));
  }
}

struct Garbled {
  const char* name;
  const char* members;
  ProblemOptions options{};
};

// clang-format off
const Garbled garbled[] = {
    {"BlockTable", "", {.own_v_table = true, .dead_requests = 1}},
    {"Csr",        R"("page_size": 1)", {.keys = KeyForm::csr, .queries = QueryLayout::bshd}},
    {"Contiguous", R"("page_size": 0)"},
    {"Linear",     R"("page_size": 0)", {.keys = KeyForm::linear_rows, .queries = QueryLayout::bshd}},
    {"Positions",  R"("mask": {"window": 50, "sink_tokens": 4}, "softcap": 5)", {.keys = KeyForm::csr, .q_positions = true}},
    {"Rope",       R"("dtype": "f16", "position_encoding": "rope")", {.q_positions = true}},
    {"MaskBits",   R"("mask": {"causal": false, "custom": true}, "scale": 0.05)"},
    {"TailMask",   R"("mask": {"custom": "tail"}, "position_encoding": "alibi")", {.q_positions = true}},
    {"Nvfp4",      R"("kv_dtype": "nvfp4")"},
    {"AllFp8",     R"("dtype": "fp8_e4m3")"},
};
// clang-format on

// Replaces a few entries of the index arrays, and then asks only that the run ends with no fault.
void expect_garbage_is_survived(const Rig& rig, const Garbled& test) {
  constexpr int most = std::numeric_limits<int>::max();
  const Spec spec = spec_with(test.members);
  const Dispatch attention = rig.load(spec);
  for (int round = 0; round < (settings().runs_slow_cases() ? 40 : 10); ++round) {
    std::uint64_t draws = 0;
    const auto below = [&](std::int64_t count) {
      return static_cast<int>(reference::random_bits(settings().seed + round, draws++) % count);
    };
    Problem problem = generate(spec, three_requests, test.options);
    if (round % 2 == 0) problem.capacity.splits = 3;
    std::vector<Tensor> indices;
    reference::for_each_tensor(problem.batch, problem.args, [&](const std::string&, const Tensor& tensor) {
      if (tensor && tensor.dtype == DType::int32) indices.push_back(tensor);
    });
    for (int i = 0; i <= round % 4; ++i) {
      const Tensor& tensor = indices[below(std::ssize(indices))];
      int& value = element(tensor, below(tensor.elements()));
      const int wild[] = {-1, 0, value / 2, 200, 700, 1 << 28, most, -most - 1, -most + 5, -300};
      value = wild[below(std::ssize(wild))];
    }
    DeviceProblem placed(rig.device, problem);
    EXPECT_NO_THROW(run(rig, attention, placed)) << "round " << round;
  }
}

const bool lengths_tests_added = [] {
  for (const Overrun& overrun : overruns) {
    add_device_test("OverrunGivesNan", overrun.name,
                    [&overrun](const Rig& rig) { expect_nan_for_the_last_request(rig, overrun); });
  }
  for (const Garbled& test : garbled) {
    add_device_test("GarbageStaysInBounds", test.name,
                    [&test](const Rig& rig) { expect_garbage_is_survived(rig, test); });
  }
  return true;
}();

}  // namespace
}  // namespace attnjit::test
