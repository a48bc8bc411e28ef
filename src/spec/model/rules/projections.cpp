// What happens to Q, K and V before attention, and to its output.
#include <algorithm>

#include "spec/model/rules.h"
#include "support/formatted.h"

namespace attnjit::detail::rules {

void qk_norm(const Config& config, LayerDraft& layer) {
  layer.spec.append.qk_norm = QkNorm{config["rms_norm_eps"].as<double>()};
}

void qk_norm_less_one(const Config& config, LayerDraft& layer) {
  qk_norm(config, layer);
  layer.notes.emplace_back("the model's Q and K norm weights are stored less 1; add 1 before passing them to append");
}

void qk_norm_with_factor(const Config& config, LayerDraft& layer) {
  qk_norm(config, layer);
  layer.notes.emplace_back(
      "the model's Q and K norm has no weights, and it multiplies Q by qk_scale_factor; pass that as Q's weights to "
      "append, and ones as K's");
}

void other_qk_norm(const Config& /*config*/, LayerDraft& layer) {
  layer.notes.emplace_back("the model normalises Q and K in a way that append does not; do that before append");
}

void clipped_qkv(const Config& config, LayerDraft& layer) {
  if (config["clip_qkv"] || config["attn_config"]["clip_qkv"])
    layer.notes.emplace_back("the model clips Q, K and V to clip_qkv; do that before append");
}

void scaled_values(const Config& config, LayerDraft& layer) {
  if (config["attention_value_scale"].value_or(1.0) == 1) return;
  layer.notes.emplace_back("the model multiplies V by attention_value_scale; do that before append");
}

void gemma4_projections(const Config& config, LayerDraft& layer) {
  layer.notes.emplace_back("the model gives V an RMS norm with no weights; do that before append");
  const int first_sharing = config.layers() - std::max(config["num_kv_shared_layers"].value_or(0), 0);
  if (layer.index >= first_sharing) {
    layer.notes.push_back(formatted(
        "from layer {} on, a layer writes no keys, and reads the cache of the last layer of its kind before that",
        first_sharing));
  }
}

void output_gate(const Config& /*config*/, LayerDraft& layer) {
  layer.gated = true;
  layer.notes.emplace_back("the model multiplies attention's output by a gate; do that afterwards");
}

}  // namespace attnjit::detail::rules
