#include "kernels/variants.h"

namespace attnjit::test {

const std::vector<Variant>& variants() {
  using enum Variant::Runs;
  using reference::BiasLayout;
  using reference::CacheLayout;
  using reference::KeyForm;
  using reference::QueryLayout;
  using Scales = ProblemOptions::Scales;
  // clang-format off
  static const std::vector<Variant> all = {
    // Shapes.
    {always, "Group7Dim64", R"("heads": 28, "kv_heads": 4, "head_dim": 64, "dtype": "f16", "page_size": 32)"},
    {always, "Group1Dim256", R"("heads": 2, "head_dim": 256, "page_size": 64, "out_dtype": "f16")"},
    {always, "Dim72Page5", R"("head_dim": 72, "page_size": 5, "mask": "none")"},
    {always, "Dim192With128", R"("heads": 2, "head_dim": 192, "v_head_dim": 128, "page_size": 0)"},
    {always, "Dim512", R"("heads": 2, "kv_heads": 1, "head_dim": 512, "page_size": 256)"},
    {when_slow, "Dim8", R"("head_dim": 8, "dtype": "f16")"},
    {when_slow, "Dim32", R"("head_dim": 32, "page_size": 8)"},
    {when_slow, "Dim96", R"("head_dim": 96, "page_size": 48)"},
    {when_slow, "Dim64With256", R"("head_dim": 64, "v_head_dim": 256)"},
    {when_slow, "Dim328", R"("heads": 3, "kv_heads": 1, "head_dim": 328, "page_size": 1)"},
    {when_slow, "Group71", R"("heads": 71, "kv_heads": 1, "head_dim": 64)"},
    {when_slow, "Group260", R"("heads": 260, "kv_heads": 1, "head_dim": 16)"},
    {when_slow, "Page1000", R"("page_size": 1000)"},

    // Masks and logits.
    {always, "SinkTokens", R"("mask": {"window": 50, "sink_tokens": 4}, "softcap": 5)", {.q_positions = true, .q_gain = 4}},
    {always, "ChunkAlibi", R"("heads": 12, "kv_heads": 4, "head_dim": 64, "mask": {"chunk": 96}, "position_encoding": "alibi")"},
    {always, "CustomMask", R"("mask": {"causal": false, "custom": true}, "scale": 0.05)", {.offset = 3}},
    {always, "TreeDrafts", R"("mask": {"custom": "tail"}, "position_encoding": "alibi")", {.q_positions = true, .alibi_slopes = true}},
    {when_slow, "Window1", R"("mask": {"window": 1})"},
    {when_slow, "ManySinkTokens", R"("mask": {"window": 130, "sink_tokens": 150}, "page_size": 1)"},
    {when_slow, "UnmaskedChunk", R"("mask": {"causal": false, "chunk": 100, "window": 70})"},
    {when_slow, "SparseCausalMask", R"("mask": {"custom": true}, "sinks": true)", {.mask_density = 0.01}},
    {when_slow, "UnmaskedAlibi", R"("mask": "none", "position_encoding": "alibi", "dtype": "f16")"},

    // Ranges and windows to both sides.
    {always, "TwoSidedWindow", R"("mask": {"causal": false, "window": 65, "window_right": 64})", {.q_positions = true}},
    {always, "Ranges", R"("mask": {"range": true}, "page_size": 0, "sinks": true)", {.unused_rows = 3}},
    {when_slow, "RangesSinkTokens", R"("head_dim": 64, "page_size": 24, "position_encoding": "rope",
        "mask": {"causal": false, "range": true, "window": 90, "window_right": 7, "sink_tokens": 20})", {.queries = QueryLayout::bshd}},
    {when_slow, "RangesAllFp8", R"("dtype": "fp8_e4m3", "mask": {"causal": false, "range": true})",
        {.scales = Scales::per_head, .factors_by_request = true}},

    // A bias.
    {always, "Bias", R"("bias": "bf16", "mask": "none", "page_size": 0)"},
    {when_slow, "BiasF32Alibi", R"("bias": "f32", "dtype": "f16", "head_dim": 64, "softcap": 9, "position_encoding": "alibi",
        "mask": {"range": true}, "page_size": 1)", {.alibi_slopes = true, .factors_by_request = true, .bias = BiasLayout::keys_only}},
    {when_slow, "BiasMla", R"("bias": "f16", "heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true)",
        {.bias = BiasLayout::heads_last}},

    // Lists.
    {always, "Blocks128", R"("select": {"count": 3, "unit": 128, "queries": 128}, "page_size": 0)", {.list_lens = true}},
    {always, "Blocks100PerHead", R"("select": {"count": 4, "unit": 100, "queries": 50, "per": "head"}, "mask": "none",
        "head_dim": 64, "kv_dtype": "fp8_e4m3")", {.scales = Scales::per_head}},
    {when_slow, "Blocks32Rope", R"("select": {"count": 6, "unit": 32, "queries": 32, "per": "kv_head"}, "position_encoding": "rope",
        "mask": {"window": 200, "sink_tokens": 40, "range": true, "custom": "tail"})", {.queries = QueryLayout::bshd}},
    {when_slow, "Blocks256Mla", R"("select": {"count": 2, "unit": 256}, "heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512,
        "shared_kv": true, "page_size": 64, "sinks": true)", {.offset = 2, .list_lens = true}},
    {always, "KeysMla", R"("select": {"count": 150}, "heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512,
        "shared_kv": true, "page_size": 64, "sinks": true)", {.list_lens = true}},
    {when_slow, "Units4Fp8", R"("select": {"count": 70, "unit": 4, "per": "kv_head"}, "head_dim": 64, "kv_dtype": "fp8_e4m3",
        "mask": {"window": 200, "sink_tokens": 6, "range": true})", {.queries = QueryLayout::bshd}},

    // RoPE.
    {always, "Rope", R"("dtype": "f16", "position_encoding": "rope")", {.q_positions = true}},
    {always, "RopeYarnPartial", R"("page_size": 1, "position_encoding": {"type": "rope", "dim": 48, "offset": 64,
        "pairing": "interleaved", "scaling": {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 256}})"},
    {always, "RopeDim512", R"("heads": 2, "kv_heads": 1, "head_dim": 512, "position_encoding": "rope")"},
    {when_slow, "RopeLinear", R"("head_dim": 80, "position_encoding": {"type": "rope", "dim": 20,
        "scaling": {"rope_type": "linear", "factor": 4}})"},
    {when_slow, "RopeDynamic", R"("head_dim": 256, "position_encoding": {"type": "rope", "max_positions": 8192,
        "scaling": {"rope_type": "dynamic", "factor": 4, "original_max_position_embeddings": 2048}})"},
    {when_slow, "RopeLlama3", R"("page_size": 0, "position_encoding": {"type": "rope", "theta": 500000, "scaling": {"rope_type": "llama3",
        "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}})"},
    {when_slow, "RopeLong", R"("head_dim": 64, "position_encoding": {"type": "rope", "dim": 6, "offset": 5, "max_positions": 8192,
        "scaling": {"rope_type": "longrope", "short_factor": [1, 1, 1], "long_factor": [1, 3, 9], "original_max_position_embeddings": 512}})"},
    {when_slow, "RopeProportional", R"("position_encoding": {"type": "rope",
        "scaling": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})"},
    {when_slow, "RopeOnWrite", R"("position_encoding": {"type": "rope", "apply": "on_write"})"},

    // Quantised caches.
    {always, "E4m3", R"("kv_dtype": "fp8_e4m3")", {.scales = Scales::per_head}},
    {always, "E5m2Contiguous", R"("kv_dtype": "fp8_e5m2", "dtype": "f16", "page_size": 0, "head_dim": 64, "sinks": true)"},
    {always, "Int8Rope", R"("kv_dtype": "int8", "position_encoding": "rope", "mask": {"window": 200})", {.scales = Scales::per_head}},
    {always, "Nvfp4", R"("kv_dtype": "nvfp4")", {.cache = CacheLayout::hnd}},
    {always, "AllFp8", R"("dtype": "fp8_e4m3")", {.scales = Scales::per_head}},
    {always, "AllFp8Page1", R"("dtype": "fp8_e4m3", "page_size": 1)", {}, Families::hopper},
    {always, "E4m3SinkTokens", R"("kv_dtype": "fp8_e4m3", "heads": 20, "kv_heads": 1, "head_dim": 80, "page_size": 24,
        "mask": {"window": 45, "sink_tokens": 3})", {}, Families::hopper},
    {when_slow, "E4m3Unscaled", R"("kv_dtype": "fp8_e4m3", "dtype": "f16", "page_size": 1, "head_dim": 256)", {.scales = Scales::none}},
    {when_slow, "E5m2Alibi", R"("kv_dtype": "fp8_e5m2", "position_encoding": "alibi", "softcap": 3)", {.joint_kv = true}},
    {when_slow, "Int8Dim72", R"("kv_dtype": "int8", "dtype": "f16", "head_dim": 72, "mask": {"custom": true})"},
    {always, "ScaleForEachRow", R"("kv_dtype": "int8", "kv_scales": {}, "head_dim": 72, "v_head_dim": 64)"},
    {always, "Record656", R"("kv_dtype": "fp8_e4m3", "kv_scales": {"block": 128, "tail": 64}, "select": {"count": 300}, "heads": 4,
        "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64)", {.list_lens = true}},
    {when_slow, "Record584", R"("kv_dtype": "fp8_e4m3", "kv_scales": {"block": 64, "type": "e8m0", "tail": 64}, "dtype": "f16",
        "heads": 4, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "page_size": 2, "sinks": true)"},
    {when_slow, "Record584InUnits", R"("kv_dtype": "fp8_e4m3", "kv_scales": {"block": 64, "type": "e8m0", "tail": 64}, "dtype": "f16",
        "heads": 4, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "page_size": 2, "select": {"count": 40, "unit": 4})", {}, Families::hopper},
    {when_slow, "ListedScaleForEachRow", R"("kv_dtype": "int8", "kv_scales": {}, "heads": 4, "head_dim": 576, "v_head_dim": 512,
        "shared_kv": true, "select": {"count": 9, "unit": 12, "per": "kv_head"})", {.cache = CacheLayout::hnd}, Families::hopper},
    {when_slow, "Nvfp4Contiguous", R"("kv_dtype": "nvfp4", "dtype": "f16", "page_size": 0, "head_dim": 64, "sinks": true)", {.scales = Scales::per_head}},
    {when_slow, "Nvfp4Rope", R"("kv_dtype": "nvfp4", "page_size": 3, "head_dim": 80, "position_encoding": "rope", "mask": {"window": 90})", {.own_v_table = true}},
    {when_slow, "Nvfp4Dim80", R"("kv_dtype": "nvfp4", "page_size": 3, "head_dim": 80, "v_head_dim": 48, "mask": {"custom": true})"},
    {when_slow, "E4m3Group24", R"("kv_dtype": "fp8_e4m3", "heads": 24, "kv_heads": 1)"},
    {when_slow, "E4m3Dim512", R"("kv_dtype": "fp8_e4m3", "heads": 2, "kv_heads": 1, "head_dim": 512)"},
    {when_slow, "E5m2Dim192", R"("kv_dtype": "fp8_e5m2", "head_dim": 144, "v_head_dim": 192, "page_size": 8)", {.own_v_table = true}},
    {when_slow, "Int8Dim256", R"("kv_dtype": "int8", "head_dim": 256, "page_size": 0, "mask": {"custom": true})"},
    {when_slow, "Nvfp4Dim256", R"("kv_dtype": "nvfp4", "head_dim": 256, "page_size": 64)", {.keys = KeyForm::csr}},
    {when_slow, "AllFp8Window", R"("dtype": "fp8_e4m3", "out_dtype": "f16", "head_dim": 64, "page_size": 0, "sinks": true, "mask": {"window": 128})"},
    {when_slow, "AllFp8Dim192", R"("dtype": "fp8_e4m3", "head_dim": 192, "v_head_dim": 112, "page_size": 8, "mask": {"chunk": 100})"},
    {when_slow, "AllFp8Dim256", R"("dtype": "fp8_e4m3", "head_dim": 256, "page_size": 1, "mask": "none")"},

    // MLA.
    {always, "Mla", R"("heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64)", {.split_q = true}},
    {when_slow, "MlaFp8", R"("heads": 16, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "kv_dtype": "fp8_e4m3")"},
    {always, "AlibiInt8", R"("position_encoding": "alibi", "kv_dtype": "int8", "head_dim": 64)", {.scales = Scales::per_head}},
    {when_slow, "MlaAllFp8", R"("heads": 16, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "dtype": "fp8_e4m3",
        "mask": {"window": 200})", {}, Families::hopper},
    {when_slow, "MlaRopePage1", R"("heads": 1, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 1,
        "position_encoding": {"type": "rope", "dim": 64, "offset": 512})"},
    {when_slow, "SharedDim128", R"("shared_kv": true, "v_head_dim": 96)", {.split_q = true}},
  };
  // clang-format on
  return all;
}

}  // namespace attnjit::test
