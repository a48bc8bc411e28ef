// The shape of the heads, and what happens to the logits.
#include <cmath>

#include "spec/model/rules.h"

namespace attnjit::detail::rules {

void latent_heads(const Config& config, LayerDraft& layer) {
  layer.spec.kv_heads = layer.spec.heads;
  layer.spec.head_dim = config.count("qk_nope_head_dim") + config.count("qk_rope_head_dim");
  layer.spec.v_head_dim = config.count("v_head_dim");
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

void attention_multiplier(const Config& config, LayerDraft& layer) {
  layer.spec.scale = config["attention_multiplier"].as<double>();
}

void query_pre_attn_scalar(const Config& config, LayerDraft& layer) {
  layer.spec.scale = 1 / std::sqrt(config["query_pre_attn_scalar"].as<double>());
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
