#include "reference/naive.h"

#include <gtest/gtest.h>

#include <cmath>

#include "attnjit/error.h"
#include "emulator/emulator.h"
#include "reference/generate.h"
#include "runtime/cuda_device.h"

namespace attnjit::reference {
namespace {

void expect_close(const std::vector<double>& found, const std::vector<double>& wanted) {
  ASSERT_EQ(found.size(), wanted.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_TRUE(found[i] == wanted[i] || std::abs(found[i] - wanted[i]) < 2e-5)
        << i << ": " << found[i] << " for " << wanted[i];
  }
}

void expect_agreement(const std::shared_ptr<detail::Device>& device, int long_kv_len) {
  const std::pair<const char*, ProblemOptions> cases[] = {
      {R"("head_dim": 64, "dtype": "f16", "page_size": 16)", {.keys = KeyForm::csr, .own_v_table = true, .offset = 2}},
      {R"("head_dim": 40, "v_head_dim": 72, "mask": "none", "sinks": true)", {.queries = QueryLayout::sbhd}},
      {R"("head_dim": 32, "page_size": 4, "mask": {"window": 20, "sink_tokens": 3}, "softcap": 2)",
       {.q_positions = true}},
      {R"("head_dim": 32, "mask": {"chunk": 24, "causal": false}, "position_encoding": "alibi")", {}},
      {R"("head_dim": 64, "page_size": 1, "position_encoding": "rope")", {.cache = CacheLayout::hnd}},
      {R"("head_dim": 64, "position_encoding": {"type": "rope", "pairing": "interleaved", "dim": 32, "offset": 16})",
       {}},
      {R"("head_dim": 32, "kv_dtype": "fp8_e5m2")", {.scales = ProblemOptions::Scales::per_head}},
      {R"("head_dim": 32, "dtype": "fp8_e4m3", "page_size": 8)", {.scales = ProblemOptions::Scales::per_head}},
  };
  const NaiveAttention naive(device);
  for (const auto& [keys, options] : cases) {
    SCOPED_TRACE(keys);
    const Spec spec = Spec::from_json(std::string(R"({"heads": 4, "kv_heads": 2, )") + keys + "}");
    const Problem problem = generate(spec, {{2, long_kv_len}, {0, 5}, {4, 2}, {1, 0}, {5, 37}}, options);
    const Expected found = naive.attend(problem, DeviceProblem(device, problem));
    const Expected wanted = attend(problem);
    expect_close(found.out, wanted.out);
    expect_close(found.lse, wanted.lse);
  }

  const Problem masked = generate({.heads = 1, .head_dim = 8, .mask = {.custom = CustomMask::full}}, {{1, 1}});
  EXPECT_THROW(naive.attend(masked, DeviceProblem(device, masked)), Error);
}

TEST(Naive, AgreesWithFloat64InTheEmulator) { expect_agreement(emulator::make_device(), 70); }

TEST(Naive, AgreesWithFloat64OnTheGpu) {
  if (!detail::installed_arch()) GTEST_SKIP() << "there is no GPU";
  expect_agreement(detail::open_cuda_device(), 5000);
}

}  // namespace
}  // namespace attnjit::reference
