// Every option of the spec, on a mixed batch.
#include <algorithm>
#include <cmath>

#include "kernels/check.h"

namespace attnjit::test {
namespace {

using reference::CacheLayout;
using reference::KeyForm;
using reference::Site;
using Scales = ProblemOptions::Scales;

enum Runs { always, when_cheap };  // The latter need a GPU, or ATTNJIT_TEST_ALL.

struct Variant {
  Runs runs;
  const char* name;
  const char* members;
  ProblemOptions options{};
  Families families = Families::both;
};

// clang-format off
const Variant variants[] = {
    // Shapes.
    {always, "Group7Dim64", R"("heads": 28, "kv_heads": 4, "head_dim": 64, "dtype": "f16", "page_size": 32)"},
    {always, "Group1Dim256", R"("heads": 2, "head_dim": 256, "page_size": 64, "out_dtype": "f16")"},
    {always, "Dim72Page5", R"("head_dim": 72, "page_size": 5, "mask": "none")"},
    {always, "Dim192With128", R"("heads": 2, "head_dim": 192, "v_head_dim": 128, "page_size": 0)"},
    {always, "Dim512", R"("heads": 2, "kv_heads": 1, "head_dim": 512, "page_size": 256)"},
    {when_cheap, "Dim8", R"("head_dim": 8, "dtype": "f16")"},
    {when_cheap, "Dim32", R"("head_dim": 32, "page_size": 8)"},
    {when_cheap, "Dim96", R"("head_dim": 96, "page_size": 48)"},
    {when_cheap, "Dim64With256", R"("head_dim": 64, "v_head_dim": 256)"},
    {when_cheap, "Dim328", R"("heads": 3, "kv_heads": 1, "head_dim": 328, "page_size": 1)"},
    {when_cheap, "Group71", R"("heads": 71, "kv_heads": 1, "head_dim": 64)"},
    {when_cheap, "Group260", R"("heads": 260, "kv_heads": 1, "head_dim": 16)"},
    {when_cheap, "Page1000", R"("page_size": 1000)"},

    // Masks and logits.
    {always, "SinkTokens", R"("mask": {"window": 50, "sink_tokens": 4}, "softcap": 5)", {.q_positions = true, .q_gain = 4}},
    {always, "ChunkAlibi", R"("heads": 12, "kv_heads": 4, "head_dim": 64, "mask": {"chunk": 96}, "position_encoding": "alibi")"},
    {always, "CustomMask", R"("mask": {"causal": false, "custom": true}, "scale": 0.05)", {.offset = 3}},
    {always, "TreeDrafts", R"("mask": {"custom": "tail"}, "position_encoding": "alibi")", {.q_positions = true, .alibi_slopes = true}},
    {when_cheap, "Window1", R"("mask": {"window": 1})"},
    {when_cheap, "ManySinkTokens", R"("mask": {"window": 130, "sink_tokens": 150}, "page_size": 1)"},
    {when_cheap, "UnmaskedChunk", R"("mask": {"causal": false, "chunk": 100, "window": 70})"},
    {when_cheap, "SparseCausalMask", R"("mask": {"custom": true}, "sinks": true)", {.mask_density = 0.01}},
    {when_cheap, "UnmaskedAlibi", R"("mask": "none", "position_encoding": "alibi", "dtype": "f16")"},

    // RoPE.
    {always, "Rope", R"("dtype": "f16", "position_encoding": "rope")", {.q_positions = true}},
    {always, "RopeYarnPartial", R"("page_size": 1, "position_encoding": {"type": "rope", "dim": 48, "offset": 64,
        "pairing": "interleaved", "scaling": {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 256}})"},
    {always, "RopeDim512", R"("heads": 2, "kv_heads": 1, "head_dim": 512, "position_encoding": "rope")"},
    {when_cheap, "RopeLinear", R"("head_dim": 80, "position_encoding": {"type": "rope", "dim": 20,
        "scaling": {"rope_type": "linear", "factor": 4}})"},
    {when_cheap, "RopeDynamic", R"("head_dim": 256, "position_encoding": {"type": "rope", "max_positions": 8192,
        "scaling": {"rope_type": "dynamic", "factor": 4, "original_max_position_embeddings": 2048}})"},
    {when_cheap, "RopeLlama3", R"("page_size": 0, "position_encoding": {"type": "rope", "theta": 500000, "scaling": {"rope_type": "llama3",
        "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}})"},
    {when_cheap, "RopeLong", R"("head_dim": 64, "position_encoding": {"type": "rope", "dim": 6, "offset": 5, "max_positions": 8192,
        "scaling": {"rope_type": "longrope", "short_factor": [1, 1, 1], "long_factor": [1, 3, 9], "original_max_position_embeddings": 512}})"},
    {when_cheap, "RopeOnWrite", R"("position_encoding": {"type": "rope", "apply": "on_write"})"},

    // Quantised caches.
    {always, "E4m3", R"("kv_dtype": "fp8_e4m3")", {.scales = Scales::per_head}},
    {always, "E5m2Contiguous", R"("kv_dtype": "fp8_e5m2", "dtype": "f16", "page_size": 0, "head_dim": 64, "sinks": true)"},
    {always, "Int8Rope", R"("kv_dtype": "int8", "position_encoding": "rope", "mask": {"window": 200})", {.scales = Scales::per_head}},
    {always, "Nvfp4", R"("kv_dtype": "nvfp4")", {.cache = CacheLayout::hnd}},
    {always, "AllFp8", R"("dtype": "fp8_e4m3")", {.scales = Scales::per_head}},
    {always, "AllFp8Page1", R"("dtype": "fp8_e4m3", "page_size": 1)", {}, Families::hopper},
    {always, "E4m3SinkTokens", R"("kv_dtype": "fp8_e4m3", "heads": 20, "kv_heads": 1, "head_dim": 80, "page_size": 24,
        "mask": {"window": 45, "sink_tokens": 3})", {}, Families::hopper},
    {when_cheap, "E4m3Unscaled", R"("kv_dtype": "fp8_e4m3", "dtype": "f16", "page_size": 1, "head_dim": 256)", {.scales = Scales::none}},
    {when_cheap, "E5m2Alibi", R"("kv_dtype": "fp8_e5m2", "position_encoding": "alibi", "softcap": 3)", {.joint_kv = true}},
    {when_cheap, "Int8Dim72", R"("kv_dtype": "int8", "dtype": "f16", "head_dim": 72, "mask": {"custom": true})"},
    {when_cheap, "Nvfp4Contiguous", R"("kv_dtype": "nvfp4", "dtype": "f16", "page_size": 0, "head_dim": 64, "sinks": true)", {.scales = Scales::per_head}},
    {when_cheap, "Nvfp4Rope", R"("kv_dtype": "nvfp4", "page_size": 3, "head_dim": 80, "position_encoding": "rope", "mask": {"window": 90})", {.own_v_table = true}},
    {when_cheap, "Nvfp4Dim80", R"("kv_dtype": "nvfp4", "page_size": 3, "head_dim": 80, "v_head_dim": 48, "mask": {"custom": true})"},
    {when_cheap, "E4m3Group24", R"("kv_dtype": "fp8_e4m3", "heads": 24, "kv_heads": 1)"},
    {when_cheap, "E4m3Dim512", R"("kv_dtype": "fp8_e4m3", "heads": 2, "kv_heads": 1, "head_dim": 512)"},
    {when_cheap, "E5m2Dim192", R"("kv_dtype": "fp8_e5m2", "head_dim": 144, "v_head_dim": 192, "page_size": 8)", {.own_v_table = true}},
    {when_cheap, "Int8Dim256", R"("kv_dtype": "int8", "head_dim": 256, "page_size": 0, "mask": {"custom": true})"},
    {when_cheap, "Nvfp4Dim256", R"("kv_dtype": "nvfp4", "head_dim": 256, "page_size": 64)", {.keys = KeyForm::csr}},
    {when_cheap, "AllFp8Window", R"("dtype": "fp8_e4m3", "out_dtype": "f16", "head_dim": 64, "page_size": 0, "sinks": true, "mask": {"window": 128})"},
    {when_cheap, "AllFp8Dim192", R"("dtype": "fp8_e4m3", "head_dim": 192, "v_head_dim": 112, "page_size": 8, "mask": {"chunk": 100})"},
    {when_cheap, "AllFp8Dim256", R"("dtype": "fp8_e4m3", "head_dim": 256, "page_size": 1, "mask": "none")"},

    // MLA.
    {always, "Mla", R"("heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64)", {.split_q = true}},
    {when_cheap, "MlaFp8", R"("heads": 16, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "kv_dtype": "fp8_e4m3")"},
    {when_cheap, "MlaRopePage1", R"("heads": 1, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 1,
        "position_encoding": {"type": "rope", "dim": 64, "offset": 512})"},
    {when_cheap, "SharedDim128", R"("shared_kv": true, "v_head_dim": 96)", {.split_q = true}},
};
// clang-format on

const bool variants_tests_added = [] {
  for (const Variant& variant : variants) {
    if (variant.runs == when_cheap && !settings().large() && !settings().all) continue;
    const auto body = [&variant](const Rig& rig) {
      EXPECT_TRUE(computes(rig, generate(spec_with(variant.members), mixed_batch(rig), variant.options)));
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

// The arrays have no slack, so a hook that is called for a position outside its request reads out of bounds.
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
