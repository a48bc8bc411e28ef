// What happens to Q, K and V before attention, and to its output.
#include "spec/model/rules.h"

namespace attnjit::detail::rules {

void qk_norm(const Config& config, LayerDraft& layer) {
  layer.spec.append.qk_norm = QkNorm{config["rms_norm_eps"].as<double>()};
}

void qk_norm_less_one(const Config& config, LayerDraft& layer) {
  qk_norm(config, layer);
  layer.notes.emplace_back("the model's Q and K norm weights are stored less 1; add 1 before passing them to append");
}

void other_qk_norm(const Config& /*config*/, LayerDraft& layer) {
  layer.notes.emplace_back("the model normalises Q and K in a way that append does not; do that before append");
}

void clipped_qkv(const Config& config, LayerDraft& layer) {
  if (config["clip_qkv"]) layer.notes.emplace_back("the model clips Q, K and V to clip_qkv; do that before append");
}

void output_gate(const Config& /*config*/, LayerDraft& layer) {
  layer.notes.emplace_back("the model multiplies attention's output by a gate; do that afterwards");
}

}  // namespace attnjit::detail::rules
