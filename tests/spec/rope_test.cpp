// With 8 channels and a theta of 10000, the plain frequencies are 1, 0.1, 0.01 and 0.001.
#include "spec/rope.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace attnjit::test {
namespace {

void expect_frequencies(const std::string& members, const std::vector<double>& radians, double factor = 1) {
  const Spec spec = Spec::from_json(R"({"heads": 1, "head_dim": 64, "position_encoding": {"type": "rope", "dim": 8, )" +
                                    members + "}}");
  const detail::RopeFrequencies rope = detail::rope_frequencies(spec.position_encoding);
  ASSERT_EQ(rope.radians.size(), radians.size());
  for (std::size_t i = 0; i < radians.size(); ++i)
    EXPECT_NEAR(rope.radians[i], radians[i], 1e-12 * radians[i]) << members << i;
  EXPECT_NEAR(rope.factor, factor, 1e-12) << members;
}

TEST(Rope, PlainAndLinear) {
  expect_frequencies(R"("scaling": null)", {1, 0.1, 0.01, 0.001});
  expect_frequencies(R"("theta": 16)", {1, 0.5, 0.25, 0.125});
  expect_frequencies(R"("scaling": {"rope_type": "linear", "factor": 4})", {0.25, 0.025, 0.0025, 0.00025});
}

TEST(Rope, ProportionalTurnsOnlyTheFirstPairs) {
  const std::string start = R"("scaling": {"rope_type": "proportional", )";
  expect_frequencies(start + R"("partial_rotary_factor": 0.5})", {1, 0.1, 0, 0});
  expect_frequencies(start + R"("partial_rotary_factor": 0.9, "factor": 2})", {0.5, 0.05, 0.005, 0});
}

TEST(Rope, DynamicFollowsTheContextServed) {
  const std::string scaling =
      R"("scaling": {"rope_type": "dynamic", "factor": 4, "original_max_position_embeddings": 64})";
  expect_frequencies(scaling, {1, 0.1, 0.01, 0.001});
  expect_frequencies(scaling + R"(, "max_positions": 32)", {1, 0.1, 0.01, 0.001});
  // The slowest pair slows by 4 * (256 / 64 - 1) + 1.
  expect_frequencies(scaling + R"(, "max_positions": 256)",
                     {1, 0.1 / std::cbrt(13), 0.01 / std::cbrt(169), 0.001 / 13});
}

TEST(Rope, Llama3BlendsByTurns) {
  const double kept = (12.8 / (2 * std::numbers::pi) - 1) / 3;  // The second pair makes about 2 turns in 128 tokens.
  expect_frequencies(R"("scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                                    "original_max_position_embeddings": 128})",
                     {1, 0.1 * (kept + (1 - kept) / 8), 0.01 / 8, 0.001 / 8});
}

TEST(Rope, YarnBlendsByPair) {
  // 32 turns fall on pair 0.71 and one turn on pair 2.21, which truncation widens to 0 and 3.
  const std::string start = R"("scaling": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 1024)";
  const std::vector truncated = {1.0, 0.075, 0.005, 0.00025};
  const double magnitude = 1 + 0.1 * std::log(4);
  expect_frequencies(start + "}", truncated, magnitude);
  expect_frequencies(start + R"(, "attention_factor": 2})", truncated, 2);
  expect_frequencies(start + R"(, "mscale": 2, "mscale_all_dim": 1})", truncated, (1 + 0.2 * std::log(4)) / magnitude);

  const double first = std::log10(16 / std::numbers::pi);
  const auto kept = [&](int pair) { return 1 - 0.75 * (pair - first) / std::log10(32); };
  expect_frequencies(start + R"(, "truncate": false})", {1, 0.1 * kept(1), 0.01 * kept(2), 0.00025}, magnitude);
}

TEST(Rope, LongropeChoosesItsFactorsByTheContextServed) {
  const std::string start = R"("scaling": {"rope_type": "longrope", "original_max_position_embeddings": 64,
                                           "short_factor": [1, 1, 2, 2], "long_factor": [1, 2, 5, 10])";
  expect_frequencies(start + "}", {1, 0.1, 0.005, 0.0005});
  expect_frequencies(start + R"(, "factor": 8})", {1, 0.1, 0.005, 0.0005}, std::sqrt(1.5));
  expect_frequencies(start + R"(}, "max_positions": 512)", {1, 0.05, 0.002, 0.0001}, std::sqrt(1.5));
}

}  // namespace
}  // namespace attnjit::test
