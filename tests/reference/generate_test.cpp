#include "reference/generate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "attnjit/error.h"
#include "reference/attend.h"
#include "reference/validate.h"

namespace attnjit::reference {
namespace {

std::vector<Lengths> mixed() { return {{1, 21}, {0, 9}, {7, 7}, {3, 0}, {4, 30}}; }

std::int64_t count_finite(const Tensor& tensor) {
  const std::vector<double> all = values(tensor);
  return std::count_if(all.begin(), all.end(), [](double value) { return std::isfinite(value); });
}

TEST(Generate, EveryFormHoldsTheSameProblem) {
  Spec spec{.heads = 4, .kv_heads = 2, .head_dim = 16, .mask = {.window = 6, .sink_tokens = 2}};
  const Expected plain = attend(generate(spec, mixed()));
  ASSERT_EQ(plain.rows.size(), 15 * 4);

  const std::pair<int, ProblemOptions> forms[] = {
      {0, {.cache = CacheLayout::hnd, .offset = 5, .padding_rows = 2}},
      {0, {.keys = KeyForm::linear, .joint_kv = true, .queries = QueryLayout::bshd, .dead_requests = 2}},
      {0, {.keys = KeyForm::linear_rows, .cache = CacheLayout::hnd, .queries = QueryLayout::sbhd, .fused_qkv = true}},
      {4, {.cache = CacheLayout::hnd, .joint_kv = true, .own_v_table = true, .dead_requests = 1}},
      {1, {.keys = KeyForm::csr, .own_v_table = true, .offset = 3, .dead_requests = 3}},
      {5, {.keys = KeyForm::csr, .fused_qkv = true}},
  };
  for (const auto& [page_size, options] : forms) {
    spec.page_size = page_size;
    const Problem problem = generate(spec, mixed(), options);
    EXPECT_NO_THROW(validate_values(problem));
    EXPECT_EQ(attend(problem).out, plain.out) << "page_size " << page_size;
  }
}

TEST(Generate, FusedPrefillSharesOneBuffer) {
  const Spec spec{.heads = 4, .kv_heads = 2, .head_dim = 16};
  const Problem fused = generate(spec, {{5, 5}, {2, 2}}, {.fused_qkv = true});
  EXPECT_EQ(address(fused.args.v, {}) - address(fused.args.q, {}), (4 + 2) * 16 * 2);
  EXPECT_EQ(attend(fused).out, attend(generate(spec, {{5, 5}, {2, 2}})).out);
}

TEST(Generate, PoisonsAllThatNoQuerySees) {
  // Keys 0, 1 and 21 to 29 are seen, which are on pages 0, 5, 6 and 7.
  const Spec spec{.heads = 1, .head_dim = 8, .page_size = 4, .mask = {.window = 8, .sink_tokens = 2}};
  const Problem problem = generate(spec, {{2, 30}, {0, 9}}, {.padding_rows = 3});
  EXPECT_EQ(count_finite(problem.args.q), 2 * 8);
  EXPECT_EQ(count_finite(problem.args.k), 11 * 8);
  EXPECT_EQ(count_finite(problem.args.v), 11 * 8);
  const std::vector<double> ids = values(problem.batch.page_table);
  EXPECT_EQ(std::count_if(ids.begin(), ids.end(), [](double id) { return id < 1e9; }), 4);
}

bool kept_alive(const Mask& mask, int position, int key) {
  const bool in_window = !mask.window || key > position - *mask.window || key < mask.sink_tokens.value_or(0);
  return in_window && (!mask.chunk || key >= std::max(position, 0) / *mask.chunk * *mask.chunk);
}

TEST(Generate, RangesAgreeWithThePredicate) {
  for (int seed = 0; seed < 300; ++seed) {
    int draws = 0;
    const auto below = [&](int count) { return static_cast<int>(random_bits(seed, draws++) % count); };
    Spec spec{.heads = 1, .head_dim = 8, .mask = {.causal = below(2) == 0}};
    if (below(3) > 0) spec.mask.window = 1 + below(9);
    if (spec.mask.window && below(2) == 0) spec.mask.sink_tokens = 1 + below(6);
    if (below(2) == 0) spec.mask.chunk = 1 + below(12);
    const Problem problem = generate(spec, {{below(12), below(30)}}, {.seed = 1U * seed, .q_positions = below(2) == 0});

    const Request request(problem.spec, problem.batch, 0);
    const auto holds = [](const auto& ranges, int j) {
      return std::count_if(ranges.begin(), ranges.end(),
                           [&](KeyRange range) { return range.begin <= j && j < range.end; });
    };
    for (int j = 0; j < request.kv_len; ++j) {
      bool seen = false;
      for (int i = 0; i < request.q_len; ++i) {
        const bool sees = request.sees(i, request.position(i), j);
        ASSERT_EQ(holds(request.visible_keys(i), j), sees ? 1 : 0) << "seed " << seed;
        // With positions of their own, a query keeps alive whatever it or one at a later position could see.
        seen = seen || (problem.batch.q_positions ? kept_alive(spec.mask, request.position(i), j) : sees);
      }
      ASSERT_EQ(holds(request.seen_keys(), j), seen ? 1 : 0) << "seed " << seed;
    }
  }
}

TEST(Generate, QuantisedValuesAreAboutStandardNormal) {
  // With one key, `out` is the real value of V.
  for (const DType dtype : {DType::fp8_e4m3, DType::fp8_e5m2, DType::int8, DType::nvfp4}) {
    const Spec spec{.heads = 8, .head_dim = 256, .kv_dtype = dtype, .page_size = 2};
    const Problem problem = generate(spec, {{1, 1}}, {.scales = ProblemOptions::Scales::per_head});
    EXPECT_EQ(problem.args.v_scale.shape[0], 8);
    double squares = 0;
    for (const double value : attend(problem).out) squares += value * value;
    EXPECT_NEAR(std::sqrt(squares / 2048), 1, 0.2) << name(dtype);
  }
}

TEST(Generate, SampledRowsMatchTheFullResult) {
  const Spec spec{.heads = 3, .kv_heads = 1, .head_dim = 576, .v_head_dim = 512, .page_size = 8, .shared_kv = true};
  const Problem problem = generate(spec, mixed(), {.split_q = true});
  const Expected sampled = attend_rows(problem, sample_rows(problem));
  EXPECT_EQ(sampled.rows.size(), (1 + 3 + 3) * 2);
  EXPECT_EQ(sampled.lse.back(), attend(problem).lse.back());
}

TEST(Generate, RefusesOptionsThatDoNotFit) {
  const Spec spec{.heads = 1, .head_dim = 8};
  EXPECT_THROW(generate(spec, mixed(), {.keys = KeyForm::csr}), Error);
  EXPECT_THROW(generate(spec, mixed(), {.own_v_table = true}), Error);
  EXPECT_THROW(generate(spec, mixed(), {.split_q = true}), Error);
  EXPECT_THROW(generate(spec, mixed(), {.alibi_slopes = true}), Error);
}

}  // namespace
}  // namespace attnjit::reference
