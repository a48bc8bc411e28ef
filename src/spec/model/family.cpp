#include "spec/model/family.h"

namespace attnjit::detail {

Json ModelFamily::defaults() const {
  return Json::parse(other_defaults, "the family's defaults")
      .with("hidden_size", default_sizes.hidden_size)
      .with("num_hidden_layers", default_sizes.num_hidden_layers)
      .with("num_attention_heads", default_sizes.num_attention_heads)
      .with("max_position_embeddings", default_sizes.max_position_embeddings);
}

LayerDraft ModelFamily::draft_layer(const Config& model, int index, std::optional<int> max_positions) const {
  const Config config = model.of_layer(index);
  LayerDraft layer{.index = index, .max_positions = max_positions};
  Spec& spec = layer.spec;
  spec.heads = config.count("num_attention_heads");
  spec.kv_heads = config["num_key_value_heads"].value_or(spec.heads);
  // Latent models may say 0, and work it out from other keys.
  spec.head_dim =
      config["head_dim"].value_or(0) != 0 ? config.count("head_dim") : config.count("hidden_size") / spec.heads;
  for (const FamilyRule& rule : rules) {
    if (rule.apply != nullptr && (rule.flag.empty() || config.flag(rule.flag))) rule.apply(config, layer);
  }
  return layer;
}

}  // namespace attnjit::detail
