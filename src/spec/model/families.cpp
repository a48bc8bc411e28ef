// What each family of models does in its attention layers, and its defaults, as of transformers 5.
#include <algorithm>
#include <cmath>

#include "spec/model/config.h"
#include "spec/names.h"
#include "spec/rope.h"

namespace attnjit::detail {
namespace {

using enum RopePairing;

// ---- Steps that families share.

/// Whether the layer ends a run of `period` layers.
bool every(const LayerDraft& layer, int period) { return (layer.index + 1) % period == 0; }

/// Sets the layer's kind from `layer_types`, or else to `usual()`, and its window or chunk with that.
template <class Usual>
void set_kind(const Config& config, LayerDraft& layer, Usual usual) {
  const Json types = config["layer_types"];
  layer.kind = types.empty() ? std::string(usual()) : types.at(layer.index).as<std::string>();
  if (layer.kind == "sliding_attention") layer.spec.mask.window = config["sliding_window"].maybe<int>();
  if (layer.kind == "chunked_attention") layer.spec.mask.chunk = config["attention_chunk_size"].maybe<int>();
}

const char* sliding_if(bool sliding) { return sliding ? "sliding_attention" : "full_attention"; }

/// Windowed layers, with a full one at the end of each run.
void alternate(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(!every(layer, config.count("sliding_window_pattern"))); });
}

void norm_heads(const Config& config, LayerDraft& layer) {
  layer.spec.append.qk_norm = QkNorm{config["rms_norm_eps"].as<double>()};
}

void norm_heads_from_one(const Config& config, LayerDraft& layer) {
  norm_heads(config, layer);
  layer.notes.emplace_back("the model's Q and K norm weights are stored less 1; add 1 before passing them to append");
}

void norm_outside(LayerDraft& layer) {
  layer.notes.emplace_back("the model normalises Q and K in a way that append does not; do that before append");
}

void scale_queries_outside(LayerDraft& layer) {
  layer.notes.emplace_back("the model scales Q by a factor that grows with the position; do that before attention");
}

/// `no_rope_layers` holds 1 for the layers that do have RoPE.
bool has_rope(const Config& config, const LayerDraft& layer) {
  const Json listed = config["no_rope_layers"];
  if (listed.empty()) return !every(layer, config.count("no_rope_layer_interval"));
  const Json entry = listed.at(layer.index);
  return entry.is_bool() ? entry.as<bool>() : entry.as<int>() != 0;
}

bool lists(const Json& list, int value) { return std::ranges::count(list.list<int>(), value) > 0; }

// ---- Llama and its near copies.

void llama(const Config& config, LayerDraft& layer) { add_rope(config, layer); }

void llama_interleaved(const Config& config, LayerDraft& layer) {
  add_rope(config, layer, interleaved);
  if (config.flag("use_qk_norm")) norm_outside(layer);
}

void llama_with_own_norm(const Config& config, LayerDraft& layer) {
  add_rope(config, layer);
  if (config.flag("qk_layernorm")) norm_outside(layer);
  if (config["clip_qkv"]) layer.notes.emplace_back("the model clips Q, K and V to clip_qkv; do that before append");
}

void mllama(const Config& config, LayerDraft& layer) {
  if (lists(config["cross_attention_layers"], layer.index)) layer.kind = "cross_attention";
  add_rope(config, layer);
}

void llama4(const Config& config, LayerDraft& layer) {
  const bool rope = has_rope(config, layer);
  set_kind(config, layer, [&] { return rope ? "chunked_attention" : "full_attention"; });
  if (!rope) {
    const Json tuning = config["attn_temperature_tuning"];  // Early configs hold a number.
    if (tuning.is_bool() ? tuning.as<bool>() : tuning.value_or(0) != 0) scale_queries_outside(layer);
    return;
  }
  add_rope(config, layer, interleaved);
  if (!config.flag("use_qk_norm")) return;
  norm_heads(config, layer);  // The model does it after RoPE, which keeps a vector's length.
  layer.notes.emplace_back("the model's Q and K norm has no weights; pass ones to append");
}

void smollm3(const Config& config, LayerDraft& layer) {
  const bool rope = has_rope(config, layer);
  if (config.flag("use_sliding_window")) set_kind(config, layer, [&] { return sliding_if(!rope); });
  if (rope) add_rope(config, layer);
}

void granite(const Config& config, LayerDraft& layer) {
  layer.spec.scale = config["attention_multiplier"].as<double>();
  add_rope(config, layer);
}

void mixtral(const Config& config, LayerDraft& layer) {
  layer.spec.mask.window = config["sliding_window"].maybe<int>();
  add_rope(config, layer);
  if (rope_object(config, layer)["llama_4_scaling_beta"]) scale_queries_outside(layer);
}

void mistral(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(static_cast<bool>(config["sliding_window"])); });
  add_rope(config, layer);
}

void glm4_moe(const Config& config, LayerDraft& layer) {
  add_rope(config, layer);
  if (config.flag("use_qk_norm")) norm_heads(config, layer);
}

void minimax_m2(const Config& config, LayerDraft& layer) {
  add_rope(config, layer, half, {.dim = config["rotary_dim"].maybe<int>()});
  norm_outside(layer);
}

// ---- Qwen.

void qwen2(const Config& config, LayerDraft& layer) {
  if (config.flag("use_sliding_window")) {
    set_kind(config, layer, [&] { return sliding_if(layer.index >= config["max_window_layers"].as<int>()); });
  }
  add_rope(config, layer);
}

void qwen2_moe(const Config& config, LayerDraft& layer) {
  if (config.flag("use_sliding_window")) {
    set_kind(config, layer,
             [&] { return sliding_if(!every(layer, 2) && layer.index < config["max_window_layers"].as<int>()); });
  }
  add_rope(config, layer);
}

void qwen2_vl(const Config& config, LayerDraft& layer) {
  qwen2(config, layer);
  const Json sections = rope_object(config, layer)["mrope_section"];
  layer.spec.append.mrope_sections = sections ? sections.list<int>() : std::vector{16, 24, 24};
}

void qwen3(const Config& config, LayerDraft& layer) {
  qwen2(config, layer);
  norm_heads(config, layer);
}

void qwen3_moe(const Config& config, LayerDraft& layer) {
  if (config.flag("use_sliding_window")) layer.spec.mask.window = config["sliding_window"].maybe<int>();
  add_rope(config, layer);
  norm_heads(config, layer);
}

void note_interleaved_mrope(LayerDraft& layer) {
  layer.notes.emplace_back(
      "the model interleaves its M-RoPE sections; the spec is exact for text, and image tokens need append.angles set "
      "to table");
}

void qwen3_vl(const Config& config, LayerDraft& layer) {
  add_rope(config, layer);
  norm_heads(config, layer);
  note_interleaved_mrope(layer);
}

void qwen3_next(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] {
    return every(layer, config.count("full_attention_interval")) ? "full_attention" : "linear_attention";
  });
  add_rope(config, layer);
  norm_heads_from_one(config, layer);
  layer.notes.emplace_back("the model multiplies attention's output by a gate; do that afterwards");
}

void qwen3_5(const Config& config, LayerDraft& layer) {
  qwen3_next(config, layer);
  note_interleaved_mrope(layer);
}

// ---- Windowed and full layers in turn.

void set_gemma_scale(const Config& config, LayerDraft& layer) {
  layer.spec.scale = 1 / std::sqrt(config["query_pre_attn_scalar"].as<double>());
}

void gemma2(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(!every(layer, 2)); });
  set_gemma_scale(config, layer);
  layer.spec.softcap = config["attn_logit_softcapping"].maybe<double>();
  add_rope(config, layer);
}

void gemma3(const Config& config, LayerDraft& layer) {
  alternate(config, layer);
  set_gemma_scale(config, layer);
  const RopeSource local{.theta_key = "rope_local_base_freq", .flat_object_applies = false};
  add_rope(config, layer, half, layer.kind == "sliding_attention" ? local : RopeSource{});
  norm_heads_from_one(config, layer);
}

void gpt_oss(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(!every(layer, 2)); });
  layer.spec.sinks = true;
  add_rope(config, layer);
}

void cohere2(const Config& config, LayerDraft& layer) {
  alternate(config, layer);
  if (layer.spec.mask.window) add_rope(config, layer, interleaved);
}

void olmo3(const Config& config, LayerDraft& layer) {
  alternate(config, layer);
  add_rope(config, layer, half, {.flat_object_applies = layer.kind != "sliding_attention"});
  norm_outside(layer);
}

void exaone4(const Config& config, LayerDraft& layer) {
  if (config["sliding_window"]) alternate(config, layer);
  if (!config["sliding_window"] || layer.spec.mask.window) add_rope(config, layer);
  norm_heads(config, layer);
}

// ---- Latent attention.

void set_latent_shape(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = layer.spec.heads;
  layer.spec.head_dim = config.count("qk_nope_head_dim") + config.count("qk_rope_head_dim");
  layer.spec.v_head_dim = config.count("v_head_dim");
  layer.spec.scale = 1 / std::sqrt(layer.spec.head_dim);
  layer.latent_dim = config.count("kv_lora_rank");
}

void deepseek(const Config& config, LayerDraft& layer) {
  set_latent_shape(config, layer);
  add_rope(config, layer, config.flag("rope_interleave") ? interleaved : half,
           {.dim = config.count("qk_rope_head_dim")});
  PositionEncoding& rope = layer.spec.position_encoding;
  rope.offset = config.count("qk_nope_head_dim");
  if (!rope.scaling) return;
  const double magnitude =
      yarn_magnitude(*rope.scaling->factor, rope_object(config, layer)["mscale_all_dim"].value_or(0.0));
  *layer.spec.scale *= magnitude * magnitude;
}

void kimi_linear(const Config& config, LayerDraft& layer) {
  set_latent_shape(config, layer);
  set_kind(config, layer, [&] {
    const Json counted_from_one = config["linear_attn_config"]["full_attn_layers"];
    const bool full =
        counted_from_one ? lists(counted_from_one, layer.index + 1) : layer.index > 0 && layer.index % 4 == 0;
    return full ? "full_attention" : "linear_attention";
  });
}

// ---- Before Llama.

void learned_positions(const Config& /*config*/, LayerDraft& /*layer*/) {}

void gpt2(const Config& config, LayerDraft& layer) {
  const double scale = config.flag("scale_attn_weights") ? 1 / std::sqrt(layer.spec.head_dim) : 1;
  layer.spec.scale = config.flag("scale_attn_by_inverse_layer_idx") ? scale / (layer.index + 1) : scale;
}

void gpt_bigcode(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = config.flag("multi_query") ? 1 : layer.spec.heads;
  if (!config.flag("scale_attn_weights")) layer.spec.scale = 1;
}

void gptj(const Config& config, LayerDraft& layer) {
  layer.spec.position_encoding = {.type = PositionType::rope,
                                  .dim = config["rotary_dim"].maybe<int>(),
                                  .pairing = interleaved,
                                  .apply = RopeApply::on_write};
}

void bloom(const Config& /*config*/, LayerDraft& layer) { layer.spec.position_encoding.type = PositionType::alibi; }

void falcon(const Config& config, LayerDraft& layer) {
  const bool one_kv_head = config.flag("multi_query") && !config.flag("new_decoder_architecture");
  layer.spec.kv_heads = one_kv_head ? 1 : config["num_kv_heads"].value_or(layer.spec.heads);
  if (!config.flag("alibi")) return add_rope(config, layer);
  bloom(config, layer);
  layer.notes.emplace_back("the model divides its ALiBi slopes by the square root of head_dim; pass them so divided");
}

// clang-format off
constexpr Family families[] = {
    {"llama", llama, {4096, 32, 32, 2048}, ""},
    {"llama4_text", llama4, {5120, 48, 40, 131072},
     R"("num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e5, "rms_norm_eps": 1e-5, "use_qk_norm": true,
        "no_rope_layer_interval": 4, "attention_chunk_size": 8192, "attn_temperature_tuning": true)"},
    {"mllama_text_model", mllama, {4096, 40, 32, 131072},
     R"("num_key_value_heads": 8, "rope_theta": 5e5, "cross_attention_layers": [3, 8, 13, 18, 23, 28, 33, 38])"},
    {"smollm3", smollm3, {2048, 36, 16, 32768},
     R"("num_key_value_heads": 4, "rope_theta": 2e6, "no_rope_layer_interval": 4)"},
    {"granite", granite, {4096, 32, 32, 2048}, R"("attention_multiplier": 1)"},
    {"granitemoe", granite, {4096, 32, 32, 2048}, R"("attention_multiplier": 1)"},
    {"seed_oss", llama, {4096, 64, 80, 524288}, R"("num_key_value_heads": 8, "head_dim": 128)"},
    {"nemotron", llama, {6144, 32, 48, 4096}, R"("partial_rotary_factor": 0.5)"},
    {"minimax_m2", minimax_m2, {3072, 62, 48, 196608},
     R"("num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e6, "partial_rotary_factor": 1)"},
    {"ernie4_5", llama_interleaved, {1024, 18, 16, 131072},
     R"("num_key_value_heads": 2, "head_dim": 128, "rope_theta": 5e5)"},
    {"ernie4_5_moe", llama_interleaved, {2560, 28, 20, 131072}, R"("num_key_value_heads": 4, "rope_theta": 5e5)"},
    {"exaone4", exaone4, {4096, 32, 32, 2048},
     R"("num_key_value_heads": 32, "sliding_window": 4096, "sliding_window_pattern": 4, "rms_norm_eps": 1e-5)"},

    {"mistral", mistral, {4096, 32, 32, 131072}, R"("num_key_value_heads": 8, "sliding_window": 4096)"},
    {"ministral", mistral, {4096, 32, 32, 131072}, R"("num_key_value_heads": 8, "sliding_window": 4096)"},
    {"ministral3", mixtral, {4096, 34, 32, 262144},
     R"("num_key_value_heads": 8, "head_dim": 128,
        "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
                            "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})"},
    {"mixtral", mixtral, {4096, 32, 32, 131072}, R"("num_key_value_heads": 8, "rope_theta": 1e6)"},
    {"starcoder2", mixtral, {3072, 30, 24, 4096}, R"("num_key_value_heads": 2)"},

    {"qwen2", qwen2, {4096, 32, 32, 32768},
     R"("num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28)"},
    {"qwen2_moe", qwen2_moe, {2048, 24, 16, 32768},
     R"("num_key_value_heads": 16, "sliding_window": 4096, "max_window_layers": 28)"},
    {"qwen2_vl_text", qwen2_vl, {8192, 80, 64, 32768},
     R"("num_key_value_heads": 8, "rope_theta": 1e6, "sliding_window": 4096, "max_window_layers": 80)"},
    {"qwen2_5_vl_text", qwen2_vl, {8192, 80, 64, 32768},
     R"("num_key_value_heads": 8, "rope_theta": 1e6, "sliding_window": 4096, "max_window_layers": 80)"},
    {"qwen3", qwen3, {4096, 32, 32, 32768},
     R"("num_key_value_heads": 32, "head_dim": 128, "rms_norm_eps": 1e-6, "sliding_window": 4096,
        "max_window_layers": 28)"},
    {"qwen3_moe", qwen3_moe, {2048, 24, 32, 32768},
     R"("num_key_value_heads": 4, "rms_norm_eps": 1e-6, "sliding_window": 4096)"},
    {"qwen3_vl_text", qwen3_vl, {4096, 32, 32, 128000},
     R"("num_key_value_heads": 32, "head_dim": 128, "rope_theta": 5e5, "rms_norm_eps": 1e-6)"},
    {"qwen3_vl_moe_text", qwen3_vl, {2048, 24, 16, 128000},
     R"("num_key_value_heads": 16, "rope_theta": 5e5, "rms_norm_eps": 1e-6)"},
    {"qwen3_next", qwen3_next, {2048, 48, 16, 32768},
     R"("num_key_value_heads": 2, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
        "full_attention_interval": 4)"},
    {"qwen3_5_text", qwen3_5, {4096, 32, 16, 32768},
     R"("num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
        "full_attention_interval": 4)"},
    {"qwen3_5_moe_text", qwen3_5, {2048, 40, 16, 32768},
     R"("num_key_value_heads": 2, "head_dim": 256, "partial_rotary_factor": 0.25, "rms_norm_eps": 1e-6,
        "full_attention_interval": 4)"},

    {"gemma", llama, {3072, 28, 16, 8192}, R"("num_key_value_heads": 16, "head_dim": 256)"},
    {"gemma2", gemma2, {2304, 26, 8, 8192},
     R"("num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "attn_logit_softcapping": 50)"},
    {"gemma3_text", gemma3, {2304, 26, 8, 131072},
     R"("num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "sliding_window_pattern": 6, "rope_theta": 1e6, "rms_norm_eps": 1e-6)"},
    {"gpt_oss", gpt_oss, {2880, 36, 64, 131072},
     R"("num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128, "rope_theta": 150000,
        "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                            "original_max_position_embeddings": 4096})"},
    {"cohere", llama_interleaved, {8192, 40, 64, 8192}, R"("rope_theta": 5e5)"},
    {"cohere2", cohere2, {8192, 40, 64, 8192}, R"("sliding_window": 4096, "sliding_window_pattern": 4)"},
    {"olmo", llama_with_own_norm, {4096, 32, 32, 2048}, ""},
    {"olmo2", llama_with_own_norm, {4096, 32, 32, 2048}, R"("qk_layernorm": true)"},
    {"olmoe", llama_with_own_norm, {2048, 16, 16, 4096}, R"("qk_layernorm": true)"},
    {"olmo3", olmo3, {4096, 32, 32, 2048}, R"("rope_theta": 5e5, "sliding_window": 4096, "sliding_window_pattern": 4)"},

    {"glm", llama_interleaved, {4096, 40, 32, 131072},
     R"("num_key_value_heads": 2, "head_dim": 128, "partial_rotary_factor": 0.5)"},
    {"glm4", llama_interleaved, {4096, 40, 32, 131072},
     R"("num_key_value_heads": 2, "head_dim": 128, "partial_rotary_factor": 0.5)"},
    {"glm4_moe", glm4_moe, {4096, 46, 96, 131072},
     R"("num_key_value_heads": 8, "partial_rotary_factor": 0.5, "rms_norm_eps": 1e-5)"},
    {"phi", llama_with_own_norm, {2048, 24, 32, 2048}, R"("partial_rotary_factor": 0.5)"},
    {"phi3", mixtral, {3072, 32, 32, 4096}, R"("partial_rotary_factor": 1, "original_max_position_embeddings": 4096)"},
    {"stablelm", llama_with_own_norm, {2560, 32, 32, 4096},
     R"("num_key_value_heads": 32, "partial_rotary_factor": 0.25)"},

    {"deepseek_v2", deepseek, {4096, 32, 32, 2048},
     R"("kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "rope_interleave": true)"},
    {"deepseek_v3", deepseek, {7168, 61, 128, 4096},
     R"("kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "rope_interleave": true)"},
    {"kimi_k2", deepseek, {7168, 61, 128, 4096},
     R"("kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "rope_interleave": true)"},
    {"glm4_moe_lite", deepseek, {2048, 47, 20, 202752},
     R"("kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
        "rope_interleave": true)"},
    {"kimi_linear", kimi_linear, {2304, 27, 32, 1048576},
     R"("kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128)"},

    {"gpt2", gpt2, {768, 12, 12, 1024}, R"("scale_attn_weights": true)"},
    {"gpt_bigcode", gpt_bigcode, {768, 12, 12, 1024}, R"("scale_attn_weights": true, "multi_query": true)"},
    {"opt", learned_positions, {768, 12, 12, 2048}, ""},
    {"gptj", gptj, {4096, 28, 16, 2048}, R"("rotary_dim": 64)"},
    {"codegen", gptj, {4096, 28, 16, 2048}, R"("rotary_dim": 64)"},
    {"gpt_neox", llama, {6144, 44, 64, 2048}, R"("partial_rotary_factor": 0.25)"},
    {"bloom", bloom, {64, 2, 8, 2048}, ""},
    {"falcon", falcon, {4544, 32, 71, 2048}, R"("multi_query": true)"},
};
// clang-format on

}  // namespace

const Family* find_family(std::string_view model_type) {
  const Family* found = std::ranges::find(families, model_type, &Family::model_type);
  return found != std::end(families) ? found : nullptr;
}

std::vector<std::string_view> family_names() {
  std::vector<std::string_view> names;
  for (const Family& family : families) names.push_back(family.model_type);
  std::ranges::sort(names);
  return names;
}

}  // namespace attnjit::detail
