// The shape of the heads, and what happens to the logits.
#include <cmath>

#include "spec/model/rules.h"

namespace attnjit::detail::rules {

void latent_heads(const Config& config, LayerDraft& layer) {
  if (!config["use_mla"].value_or(true)) return;
  layer.spec.kv_heads = layer.spec.heads;
  layer.spec.head_dim = config.count("qk_nope_head_dim") + config.count("qk_rope_head_dim");
  layer.spec.v_head_dim =
      config["v_head_dim"] ? config.count("v_head_dim") : config.count("hidden_size") / layer.spec.heads;
  layer.spec.scale = 1 / std::sqrt(layer.spec.head_dim);
  layer.latent_dim = config.count("kv_lora_rank");
}

void multi_query_heads(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = config.flag("multi_query") ? 1 : layer.spec.heads;
}

void falcon_heads(const Config& config, LayerDraft& layer) {
  const bool one_kv_head = config.flag("multi_query") && !config.flag("new_decoder_architecture");
  layer.spec.kv_heads = one_kv_head ? 1 : config["num_kv_heads"].value_or(layer.spec.heads);
}

void chatglm_heads(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = config.flag("multi_query_attention") ? config.count("multi_query_group_num") : layer.spec.heads;
}

void dbrx_heads(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = config["attn_config"]["kv_n_heads"].value_or(1);
}

void heads_per_layer(const Config& config, LayerDraft& layer) {
  if (const Json heads = config["num_attention_heads_per_layer"]) layer.spec.heads = heads.at(layer.index).as<int>();
}

void sliding_heads(const Config& config, LayerDraft& layer) {
  if (layer.kind != "sliding_attention") return;
  const int older = config["attention_other_setting"]["num_attention_heads"].value_or(layer.spec.heads);
  layer.spec.heads = config["num_sliding_attention_heads"].value_or(older);
}

void swa_heads(const Config& config, LayerDraft& layer) {
  Spec& spec = layer.spec;
  spec.v_head_dim = config.count("v_head_dim");
  spec.sinks = config.flag("add_full_attention_sink_bias");
  if (layer.kind != "sliding_attention") return;
  spec.heads = config["swa_num_attention_heads"].value_or(spec.heads);
  spec.kv_heads = config["swa_num_key_value_heads"].value_or(2 * config.count("num_key_value_heads"));
  spec.head_dim = config["swa_head_dim"].value_or(spec.head_dim);
  spec.v_head_dim = config["swa_v_head_dim"].value_or(*spec.v_head_dim);
  spec.sinks = config.flag("add_swa_attention_sink_bias");
}

void global_heads(const Config& config, LayerDraft& layer) {
  layer.spec.scale = 1;
  // transformers saves the shape of the full layers in `per_layer_config`.
  if (layer.kind != "full_attention" || config["per_layer_config"].present()) return;
  layer.spec.head_dim = config.count("global_head_dim");
  if (config.flag("attention_k_eq_v"))
    layer.spec.kv_heads = config["num_global_key_value_heads"].value_or(*layer.spec.kv_heads);
}

void attention_multiplier(const Config& config, LayerDraft& layer) {
  layer.spec.scale = config["attention_multiplier"].as<double>();
}

void query_pre_attn_scalar(const Config& config, LayerDraft& layer) {
  layer.spec.scale = 1 / std::sqrt(config["query_pre_attn_scalar"].value_or<double>(layer.spec.head_dim));
}

void optional_scale(const Config& config, LayerDraft& layer) {
  layer.spec.scale = config.flag("scale_attn_weights") ? 1 / std::sqrt(layer.spec.head_dim) : 1;
}

void scale_over_depth(const Config& /*config*/, LayerDraft& layer) { *layer.spec.scale /= layer.index + 1; }

void logit_softcap(const Config& config, LayerDraft& layer) {
  layer.spec.softcap = config["attn_logit_softcapping"].maybe<double>();
}

void learned_sinks(const Config& /*config*/, LayerDraft& layer) { layer.spec.sinks = true; }

}  // namespace attnjit::detail::rules
