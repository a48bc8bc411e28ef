// Every option of the spec, on a mixed batch.
#include <algorithm>
#include <cmath>

#include "kernels/variants.h"
#include "support/formatted.h"

namespace attnjit::test {
namespace {

using reference::Site;

const bool variants_tests_added = [] {
  for (const Variant& variant : variants()) {
    if (variant.runs == Variant::when_slow && !settings().runs_slow_cases()) continue;
    const auto body = [&variant](const Rig& rig) {
      Problem problem = generate(spec_with(variant.members), mixed_batch(rig), variant.options);
      const Dispatch attention = load_eager(rig, problem.spec);
      EXPECT_TRUE(computes(rig, attention, problem));
      const std::size_t without_copy = attention.workspace_bytes(problem.capacity);
      problem.capacity.prefill_keys = reference::prefill_keys(problem);
      if (attention.workspace_bytes(problem.capacity) == without_copy) return;
      EXPECT_TRUE(computes(rig, attention, problem)) << "over a copy";
    };
    add_device_test("Variants", variant.name, body, variant.families);
  }
  return true;
}();

DEVICE_TEST(Variants, MlaDecodeWith128Heads) {
  const Spec spec = spec_with(R"("heads": 128, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true)");
  EXPECT_TRUE(computes(rig, generate(spec, {{1, 13}, {1, rig.large() ? 9000 : 300}, {2, 129}})));
}

DEVICE_TEST(Hooks, PrefixLm) {
  const Spec spec = spec_with(R"("mask": "none", "tensors": {"prefix": "int32"},
                                 "mask_mod": "kv_pos <= q_pos || kv_pos < prefix[request]")");
  const Requests requests = mixed_batch(rig);
  Problem problem = generate(spec, requests, {.q_positions = true});
  std::vector<int> prefix;
  for (const reference::Lengths& lengths : requests) prefix.push_back(lengths.kv_len - lengths.q_len / 2);
  problem.args.tensors = {{"prefix", problem.memory.ints(prefix)}};
  const auto visible = [&](const Site& at) { return at.kv_pos <= at.q_pos || at.kv_pos < prefix[at.request]; };
  EXPECT_TRUE(computes(rig, problem, {.mask_mod = visible}));
}

DEVICE_TEST(Hooks, MayUseInfinityAndNan) {
  const Spec spec =
      spec_with(R"("head_dim": 16, "score_mod": "kv_pos % 3 == 0 ? -INFINITY : kv_pos < 0 ? NAN : score")");
  const auto twin = [](double score, const Site& at) { return at.kv_pos % 3 == 0 ? -INFINITY : score; };
  EXPECT_TRUE(computes(rig, generate(spec, mixed_batch(rig)), {.score_mod = twin}));
}

DEVICE_TEST(Hooks, SeeOnlyPairsThatTheBuiltInMasksShow) {
  for (const char* mask : {R"("causal")", R"({"window": 50, "sink_tokens": 4})"}) {
    const int window = mask[0] == '{' ? 50 : 1 << 20;
    const Spec spec = spec_with(formatted(R"hook("head_dim": 16, "mask": {}, "mask_mod":
        "[&] {{ if (kv_pos < 0 || kv_pos > q_pos || (kv_pos >= 4 && kv_pos <= q_pos - {})) __trap(); return true; }}()")hook",
                                          mask, window));
    EXPECT_TRUE(computes(rig, generate(spec, mixed_batch(rig)), {.mask_mod = [](const Site&) { return true; }}));
  }
}

// The arrays have no slack, so the emulator reports a hook that is called for a position outside its request.
DEVICE_TEST(Hooks, DocumentsWithT5Bias) {
  const Spec spec = spec_with(R"hooks("tensors": {"document": "uint8", "bias": "bf16", "bucket": "int64"},
      "mask_mod": "document[q_pos] == document[kv_pos]",
      "score_mod": "score + bias[head * 32 + bucket[min(abs(q_pos - kv_pos), 127)]]")hooks");
  const Requests requests = mixed_batch(rig);
  Problem problem = generate(spec, requests);
  std::vector<double> document(std::ranges::max(requests, {}, &reference::Lengths::kv_len).kv_len);
  std::vector<double> bucket(128);
  std::vector<double> bias(spec.heads * 32);
  for (int i = 0; i < std::ssize(document); ++i) document[i] = std::floor(i / 101.0);
  for (int i = 0; i < 128; ++i) bucket[i] = i < 16 ? i : std::floor(16 + 16 * std::log(i / 16.0) / std::log(8.0));
  for (int i = 0; i < std::ssize(bias); ++i) bias[i] = (i * 37 % 33 - 16) / 8.0;
  problem.args.tensors = {{"document", problem.memory.floats(document, DType::uint8)},
                          {"bias", problem.memory.floats(bias, DType::bf16, {spec.heads, 32})},
                          {"bucket", problem.memory.floats(bucket, DType::int64)}};
  const auto biased = [&](double score, const Site& at) {
    return score + bias[at.head * 32 + static_cast<int>(bucket[std::min(std::abs(at.q_pos - at.kv_pos), 127)])];
  };
  const auto visible = [&](const Site& at) { return document[at.q_pos] == document[at.kv_pos]; };
  EXPECT_TRUE(computes(rig, problem, {.score_mod = biased, .mask_mod = visible}));
}

}  // namespace
}  // namespace attnjit::test
