// The model families that attnjit knows, as of transformers 5. Each entry gives a `model_type`, its default sizes
// (hidden, layers, heads, positions), the rules that its layers follow, and its other defaults.
#include <algorithm>

#include "spec/model/family.h"
#include "spec/model/rules.h"

namespace attnjit::detail {
namespace rules {

// clang-format off
constexpr ModelFamily families[] = {
    {"llama", {4096, 32, 32, 2048}, {rope}},
    {"llama4_text", {5120, 48, 40, 131072}, {chunks_with_rope, llama4_positions},
     R"({"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e5, "rms_norm_eps": 1e-5, "use_qk_norm": true,
         "no_rope_layer_interval": 4, "attention_chunk_size": 8192, "attn_temperature_tuning": true})"},
    {"mllama_text_model", {4096, 40, 32, 131072}, {cross_attention_layers, rope},
     R"({"num_key_value_heads": 8, "rope_theta": 5e5, "cross_attention_layers": [3, 8, 13, 18, 23, 28, 33, 38]})"},
    {"smollm3", {2048, 36, 16, 32768}, {when("use_sliding_window", window_without_rope), rope_in_listed_layers},
     R"({"num_key_value_heads": 4, "rope_theta": 2e6, "no_rope_layer_interval": 4})"},
    {"granite", {4096, 32, 32, 2048}, {attention_multiplier, rope},
     R"({"attention_multiplier": 1})"},
    {"granitemoe", {4096, 32, 32, 2048}, {attention_multiplier, rope},
     R"({"attention_multiplier": 1})"},
    {"seed_oss", {4096, 64, 80, 524288}, {rope},
     R"({"num_key_value_heads": 8, "head_dim": 128})"},
    {"nemotron", {6144, 32, 48, 4096}, {rope},
     R"({"partial_rotary_factor": 0.5})"},
    {"minimax_m2", {3072, 62, 48, 196608}, {rope_of_rotary_dim, other_qk_norm},
     R"({"num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e6, "partial_rotary_factor": 1})"},
    {"ernie4_5", {1024, 18, 16, 131072}, {interleaved_rope, when("use_qk_norm", other_qk_norm)},
     R"({"num_key_value_heads": 2, "head_dim": 128, "rope_theta": 5e5})"},
    {"ernie4_5_moe", {2560, 28, 20, 131072}, {interleaved_rope, when("use_qk_norm", other_qk_norm)},
     R"({"num_key_value_heads": 4, "rope_theta": 5e5})"},
    {"exaone4", {4096, 32, 32, 2048}, {window_pattern_if_sized, rope_in_windows_if_any, qk_norm},
     R"({"num_key_value_heads": 32, "sliding_window": 4096, "sliding_window_pattern": 4, "rms_norm_eps": 1e-5})"},

    {"mistral", {4096, 32, 32, 131072}, {window_if_sized, rope},
     R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    {"ministral", {4096, 32, 32, 131072}, {window_if_sized, rope},
     R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    {"ministral3", {4096, 34, 32, 262144}, {window_everywhere, rope, query_scaling_beta},
     R"({"num_key_value_heads": 8, "head_dim": 128,
         "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
                             "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})"},
    {"mixtral", {4096, 32, 32, 131072}, {window_everywhere, rope, query_scaling_beta},
     R"({"num_key_value_heads": 8, "rope_theta": 1e6})"},
    {"starcoder2", {3072, 30, 24, 4096}, {window_everywhere, rope, query_scaling_beta},
     R"({"num_key_value_heads": 2})"},

    {"qwen2", {4096, 32, 32, 32768}, {when("use_sliding_window", window_in_late_layers), rope},
     R"({"num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28})"},
    {"qwen2_moe", {2048, 24, 16, 32768}, {when("use_sliding_window", window_in_early_even_layers), rope},
     R"({"num_key_value_heads": 16, "sliding_window": 4096, "max_window_layers": 28})"},
    {"qwen2_vl_text", {8192, 80, 64, 32768}, {when("use_sliding_window", window_in_late_layers), rope, mrope},
     R"({"num_key_value_heads": 8, "rope_theta": 1e6, "sliding_window": 4096, "max_window_layers": 80})"},
    {"qwen2_5_vl_text", {8192, 80, 64, 32768}, {when("use_sliding_window", window_in_late_layers), rope, mrope},
     R"({"num_key_value_heads": 8, "rope_theta": 1e6, "sliding_window": 4096, "max_window_layers": 80})"},
    {"qwen3", {4096, 32, 32, 32768}, {when("use_sliding_window", window_in_late_layers), rope, qk_norm},
     R"({"num_key_value_heads": 32, "head_dim": 128, "rms_norm_eps": 1e-6, "sliding_window": 4096,
         "max_window_layers": 28})"},
    {"qwen3_moe", {2048, 24, 32, 32768}, {when("use_sliding_window", window_everywhere), rope, qk_norm},
     R"({"num_key_value_heads": 4, "rms_norm_eps": 1e-6, "sliding_window": 4096})"},
    {"qwen3_vl_text", {4096, 32, 32, 128000}, {rope, qk_norm, interleaved_mrope},
     R"({"num_key_value_heads": 32, "head_dim": 128, "rope_theta": 5e5, "rms_norm_eps": 1e-6})"},
    {"qwen3_vl_moe_text", {2048, 24, 16, 128000}, {rope, qk_norm, interleaved_mrope},
     R"({"num_key_value_heads": 16, "rope_theta": 5e5, "rms_norm_eps": 1e-6})"},
    {"qwen3_next", {2048, 48, 16, 32768}, {linear_between_full, rope, qk_norm_less_one, output_gate},
     R"({"num_key_value_heads": 2, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
         "full_attention_interval": 4})"},
    {"qwen3_5_text", {4096, 32, 16, 32768},
     {linear_between_full, rope, qk_norm_less_one, output_gate, interleaved_mrope},
     R"({"num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
         "full_attention_interval": 4})"},
    {"qwen3_5_moe_text", {2048, 40, 16, 32768},
     {linear_between_full, rope, qk_norm_less_one, output_gate, interleaved_mrope},
     R"({"num_key_value_heads": 2, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
         "full_attention_interval": 4})"},

    {"gemma", {3072, 28, 16, 8192}, {rope},
     R"({"num_key_value_heads": 16, "head_dim": 256})"},
    {"gemma2", {2304, 26, 8, 8192}, {window_in_even_layers, query_pre_attn_scalar, logit_softcap, rope},
     R"({"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
         "attn_logit_softcapping": 50})"},
    {"gemma3_text", {2304, 26, 8, 131072},
     {window_pattern, query_pre_attn_scalar, rope_with_local_base, qk_norm_less_one},
     R"({"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
         "sliding_window_pattern": 6, "rope_theta": 1e6, "rms_norm_eps": 1e-6})"},
    {"gpt_oss", {2880, 36, 64, 131072}, {window_in_even_layers, learned_sinks, rope},
     R"({"num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128, "rope_theta": 150000,
         "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                             "original_max_position_embeddings": 4096}})"},
    {"cohere", {8192, 40, 64, 8192}, {interleaved_rope, when("use_qk_norm", other_qk_norm)},
     R"({"rope_theta": 5e5})"},
    {"cohere2", {8192, 40, 64, 8192}, {window_pattern, interleaved_rope_in_windows},
     R"({"sliding_window": 4096, "sliding_window_pattern": 4})"},
    {"olmo", {4096, 32, 32, 2048}, {rope, when("qk_layernorm", other_qk_norm), clipped_qkv}},
    {"olmo2", {4096, 32, 32, 2048}, {rope, when("qk_layernorm", other_qk_norm), clipped_qkv},
     R"({"qk_layernorm": true})"},
    {"olmoe", {2048, 16, 16, 4096}, {rope, when("qk_layernorm", other_qk_norm), clipped_qkv},
     R"({"qk_layernorm": true})"},
    {"olmo3", {4096, 32, 32, 2048}, {window_pattern, rope_unscaled_in_windows, other_qk_norm},
     R"({"rope_theta": 5e5, "sliding_window": 4096, "sliding_window_pattern": 4})"},

    {"glm", {4096, 40, 32, 131072}, {interleaved_rope, when("use_qk_norm", other_qk_norm)},
     R"({"num_key_value_heads": 2, "head_dim": 128, "partial_rotary_factor": 0.5})"},
    {"glm4", {4096, 40, 32, 131072}, {interleaved_rope, when("use_qk_norm", other_qk_norm)},
     R"({"num_key_value_heads": 2, "head_dim": 128, "partial_rotary_factor": 0.5})"},
    {"glm4_moe", {4096, 46, 96, 131072}, {rope, when("use_qk_norm", qk_norm)},
     R"({"num_key_value_heads": 8, "partial_rotary_factor": 0.5, "rms_norm_eps": 1e-5})"},
    {"phi", {2048, 24, 32, 2048}, {rope, when("qk_layernorm", other_qk_norm), clipped_qkv},
     R"({"partial_rotary_factor": 0.5})"},
    {"phi3", {3072, 32, 32, 4096}, {window_everywhere, rope, query_scaling_beta},
     R"({"partial_rotary_factor": 1, "original_max_position_embeddings": 4096})"},
    {"stablelm", {2560, 32, 32, 4096}, {rope, when("qk_layernorm", other_qk_norm), clipped_qkv},
     R"({"num_key_value_heads": 32, "partial_rotary_factor": 0.25})"},

    {"deepseek_v2", {4096, 32, 32, 2048}, {latent_heads, latent_rope},
     R"({"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
         "rope_interleave": true})"},
    {"deepseek_v3", {7168, 61, 128, 4096}, {latent_heads, latent_rope},
     R"({"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
         "rope_interleave": true})"},
    {"kimi_k2", {7168, 61, 128, 4096}, {latent_heads, latent_rope},
     R"({"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
         "rope_interleave": true})"},
    {"glm4_moe_lite", {2048, 47, 20, 202752}, {latent_heads, latent_rope},
     R"({"kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
         "rope_interleave": true})"},
    {"kimi_linear", {2304, 27, 32, 1048576}, {latent_heads, linear_unless_listed},
     R"({"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128})"},

    {"gpt2", {768, 12, 12, 1024}, {optional_scale, when("scale_attn_by_inverse_layer_idx", scale_over_depth)},
     R"({"scale_attn_weights": true})"},
    {"gpt_bigcode", {768, 12, 12, 1024}, {multi_query_heads, optional_scale},
     R"({"scale_attn_weights": true, "multi_query": true})"},
    {"opt", {768, 12, 12, 2048}, {}},
    {"gptj", {4096, 28, 16, 2048}, {gptj_rope},
     R"({"rotary_dim": 64})"},
    {"codegen", {4096, 28, 16, 2048}, {gptj_rope},
     R"({"rotary_dim": 64})"},
    {"gpt_neox", {6144, 44, 64, 2048}, {rope},
     R"({"partial_rotary_factor": 0.25})"},
    {"bloom", {64, 2, 8, 2048}, {alibi}},
    {"falcon", {4544, 32, 71, 2048}, {falcon_heads, falcon_positions},
     R"({"multi_query": true})"},
};
// clang-format on

}  // namespace rules

const ModelFamily* find_family(std::string_view model_type) {
  const ModelFamily* found = std::ranges::find(rules::families, model_type, &ModelFamily::model_type);
  return found != std::end(rules::families) ? found : nullptr;
}

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names;
  for (const ModelFamily& family : rules::families) names.push_back(family.model_type);
  std::ranges::sort(names);
  return names;
}

}  // namespace attnjit::detail
