// The reference against results worked out on paper, and the comparer against known faults.
#include "reference/attend.h"

#include <gtest/gtest.h>

#include <cmath>

#include "attnjit/error.h"
#include "reference/compare.h"
#include "reference/generate.h"

namespace attnjit::reference {
namespace {

constexpr int dim = 8;

/// One head, Q and K of zeros, and V the identity: a row of `out` is that query's weights.
Problem blank(const std::string& options, int q_len, int kv_len) {
  Problem problem{.spec = Spec::from_json(R"({"heads": 1, "head_dim": 8, "dtype": "f16", )" + options + "}")};
  problem.batch.q_indptr = problem.memory.ints({0, q_len});
  problem.batch.kv_indptr = problem.memory.ints({0, kv_len});
  problem.args.q = problem.memory.allocate(DType::f16, {q_len, 1, dim});
  problem.args.k = problem.memory.allocate(DType::f16, {kv_len, 1, dim});
  problem.args.v = problem.memory.allocate(DType::f16, {kv_len, 1, dim});
  for (int j = 0; j < kv_len; ++j) set(problem.args.v, {j, 0, j}, 1);
  return problem;
}

/// Which keys each query attends to, such as "x.. xx.".
std::string pattern(const Problem& problem, const Hooks& hooks = {}) {
  const Expected expected = attend(problem, hooks);
  std::string text;
  for (std::size_t row = 0; row < expected.rows.size(); ++row) {
    if (row > 0) text += ' ';
    for (int j = 0; j < problem.args.k.shape[0]; ++j) text += expected.out[row * dim + j] > 0 ? 'x' : '.';
  }
  return text;
}

TEST(Attend, BuiltInMasks) {
  EXPECT_EQ(pattern(blank(R"("mask": "none")", 2, 3)), "xxx xxx");
  EXPECT_EQ(pattern(blank(R"("mask": "causal")", 2, 4)), "xxx. xxxx");
  EXPECT_EQ(pattern(blank(R"("mask": "causal")", 3, 2)), ".. x. xx");
  EXPECT_EQ(pattern(blank(R"("mask": {"window": 2})", 2, 5)), "..xx. ...xx");
  EXPECT_EQ(pattern(blank(R"("mask": {"window": 2, "causal": false})", 3, 5)), ".xxxx ..xxx ...xx");
  EXPECT_EQ(pattern(blank(R"("mask": {"window": 2, "sink_tokens": 1})", 2, 5)), "x.xx. x..xx");
  EXPECT_EQ(pattern(blank(R"("mask": {"chunk": 3})", 3, 5)), "xxx.. ...x. ...xx");
  EXPECT_EQ(pattern(blank(R"("mask": {"chunk": 2, "causal": false})", 3, 2)), ".. xx xx");
}

TEST(Attend, PositionsMoveTheWindowButNotTheCausalEdge) {
  Problem problem = blank(R"("mask": {"window": 2})", 3, 5);
  problem.batch.q_positions = problem.memory.ints({2, 3, 3});
  EXPECT_EQ(pattern(problem), ".xx.. ..xx. ..xxx");
}

TEST(Attend, CustomMasks) {
  const auto with_bits = [](const char* options, int bits) {
    Problem problem = blank(options, 2, 4);
    problem.args.mask_bits = problem.memory.floats({0, 1.0 * bits}, DType::uint8);
    problem.args.mask_indptr = problem.memory.ints({1, 2});
    return pattern(problem);
  };
  EXPECT_EQ(with_bits(R"("mask": {"custom": true})", 0b1010'1101), "x.x. .x.x");
  EXPECT_EQ(with_bits(R"("mask": {"custom": "tail"})", 0b10'01), "xxx. xx.x");
}

TEST(Attend, LogitIsScaledCappedBiasedAndThenHooked) {
  Problem problem = blank(
      R"("scale": 0.5, "softcap": 2, "position_encoding": "alibi", "score_mod": "3 * score", "mask_mod": "kv_pos == 0")",
      1, 3);
  set(problem.args.q, {0, 0, 0}, 2);
  set(problem.args.k, {0, 0, 0}, 3);
  const Hooks hooks{.score_mod = [](double score, const Site&) { return 3 * score; },
                    .mask_mod = [](const Site& site) { return site.kv_pos == 0; }};
  EXPECT_DOUBLE_EQ(attend(problem, hooks).lse[0], 3 * (2 * std::tanh(1.5) - 2.0 / 256));
  problem.args.alibi_slopes = problem.memory.floats({0.25});
  EXPECT_DOUBLE_EQ(attend(problem, hooks).lse[0], 3 * (2 * std::tanh(1.5) - 0.5));
  EXPECT_THROW(attend(problem), Error);
}

TEST(Attend, SinkJoinsTheDenominatorOnly) {
  Problem problem = blank(R"("sinks": true)", 2, 1);
  problem.args.sinks = problem.memory.floats({1});
  Expected expected = attend(problem);
  EXPECT_EQ(expected.lse[0], 1);
  EXPECT_DOUBLE_EQ(expected.lse[1], std::log(1 + std::exp(1)));
  EXPECT_DOUBLE_EQ(expected.out[dim], 1 / (1 + std::exp(1)));

  set(problem.args.sinks, {0}, -INFINITY);
  expected = attend(problem);
  EXPECT_EQ(expected.lse, (std::vector<double>{-INFINITY, 0}));
  EXPECT_EQ(expected.out[0], 0);
}

TEST(Attend, RopeTurnsByTheDistance) {
  // The query is at 2. Only key 0 is not zero, and it holds the partner of the query's channel.
  const auto logit = [](const std::string& rope, int q_channel, int k_channel) {
    const Problem problem =
        blank(R"("scale": 1, "position_encoding": {"type": "rope", "theta": 100, )" + rope + "}", 1, 3);
    set(problem.args.q, {0, 0, q_channel}, 1);
    set(problem.args.k, {0, 0, k_channel}, 1);
    const Expected expected = attend(problem);
    return std::log(expected.out[0] / expected.out[1]);
  };
  EXPECT_NEAR(logit(R"("pairing": "half")", 0, 4), std::sin(2), 1e-12);
  EXPECT_NEAR(logit(R"("pairing": "interleaved")", 5, 4), -std::sin(0.2), 1e-12);
  EXPECT_NEAR(logit(R"("dim": 4, "offset": 4)", 5, 7), std::sin(0.2), 1e-12);
  EXPECT_NEAR(logit(R"("dim": 4, "offset": 4)", 1, 1), 1, 1e-12);
  EXPECT_NEAR(logit(R"("apply": "on_write")", 0, 0), 1, 1e-12);
}

TEST(Attend, DefaultSlopes) {
  EXPECT_EQ(default_alibi_slopes(6), (std::vector<double>{0x1p-2, 0x1p-4, 0x1p-6, 0x1p-8, 0x1p-1, 0x1p-3}));
}

class Compare : public testing::Test {
 protected:
  Compare() {
    for (std::size_t n = 0; n < expected.rows.size(); ++n) {
      const Row& row = expected.rows[n];
      for (int c = 0; c < dim; ++c) set(result.out, {row.query, row.head, c}, expected.out[n * dim + c]);
      set(result.lse, {row.query, row.head}, expected.lse[n]);
    }
    for (int c = 0; c < dim; ++c) set(result.out, {3, 0, c}, 0);
    set(result.lse, {3, 0}, -INFINITY);
  }

  /// The fault with one value replaced.
  std::string fault(const Tensor& tensor, Index index, double value, const Tolerance& tolerance) const {
    const double old = get(tensor, index);
    set(tensor, index, value);
    const Verdict verdict = compare(problem, result, expected, tolerance);
    set(tensor, index, old);
    return verdict.fault;
  }

  Problem problem = generate({.heads = 1, .head_dim = dim, .dtype = DType::f16}, {{3, 2}}, {.padding_rows = 1});
  Expected expected = attend(problem);
  Result result{.out = problem.args.out, .lse = problem.args.lse};
};

TEST_F(Compare, PassesTheRoundedReferenceAndNoFault) {
  for (const Tolerance& tolerance : {row_tolerance(problem.spec), element_tolerance(problem.spec)}) {
    EXPECT_EQ(compare(problem, result, expected, tolerance).fault, "");
    EXPECT_NE(fault(result.out, {2, 0, 5}, get(result.out, {2, 0, 5}) + 0.02, tolerance).find("query 2"),
              std::string::npos);
    EXPECT_NE(fault(result.out, {1, 0, 0}, NAN, tolerance), "");
    EXPECT_NE(fault(result.out, {0, 0, 0}, 0.01, tolerance), "");
    EXPECT_NE(fault(result.out, {3, 0, 7}, 0.01, tolerance), "");
    EXPECT_NE(fault(result.lse, {0, 0}, -1e30, tolerance), "");
    EXPECT_NE(fault(result.lse, {1, 0}, NAN, tolerance), "");
    EXPECT_NE(fault(result.lse, {3, 0}, 0, tolerance), "");
  }
}

TEST_F(Compare, AShareOfElementsNeverExcusesNaN) {
  const Tolerance most{.element = 1e-3, .element_share = 0.9, .lse = 1e-3};
  EXPECT_EQ(fault(result.out, {1, 0, 0}, 100, most), "");
  EXPECT_NE(fault(result.out, {1, 0, 0}, NAN, most), "");
}

TEST_F(Compare, PaddingMustBeUntouchedIfZeroingIsOff) {
  problem.args.zero_padding = false;
  EXPECT_EQ(compare(problem, result, expected, row_tolerance(problem.spec)).fault,
            "out[3] belongs to no request, and was written");
}

}  // namespace
}  // namespace attnjit::reference
