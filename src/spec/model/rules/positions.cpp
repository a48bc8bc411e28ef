// RoPE and ALiBi.
#include "spec/model/rope_import.h"
#include "spec/model/rules.h"
#include "spec/rope.h"

namespace attnjit::detail::rules {
namespace {

using enum RopePairing;

void note_query_scaling(LayerDraft& layer) {
  layer.notes.emplace_back("the model scales Q by a factor that grows with the position; do that before attention");
}

}  // namespace

void rope(const Config& config, LayerDraft& layer) { add_rope(config, layer); }

void interleaved_rope(const Config& config, LayerDraft& layer) { add_rope(config, layer, interleaved); }

void rope_of_rotary_dim(const Config& config, LayerDraft& layer) {
  add_rope(config, layer, half, {.dim = config["rotary_dim"].maybe<int>()});
}

void rope_in_listed_layers(const Config& config, LayerDraft& layer) {
  if (has_rope(config, layer)) rope(config, layer);
}

void rope_in_windows_if_any(const Config& config, LayerDraft& layer) {
  if (!config["sliding_window"] || layer.spec.mask.window) rope(config, layer);
}

void interleaved_rope_in_windows(const Config& config, LayerDraft& layer) {
  if (layer.spec.mask.window) interleaved_rope(config, layer);
}

void rope_with_local_base(const Config& config, LayerDraft& layer) {
  const RopeSource local{.theta_key = "rope_local_base_freq", .flat_object_applies = false};
  add_rope(config, layer, half, layer.kind == "sliding_attention" ? local : RopeSource{});
}

void rope_with_swa_base(const Config& config, LayerDraft& layer) {
  const RopeSource local{.theta_key = "swa_rope_theta", .flat_object_applies = false};
  add_rope(config, layer, half, layer.kind == "sliding_attention" ? local : RopeSource{});
}

void rope_unscaled_in_windows(const Config& config, LayerDraft& layer) {
  add_rope(config, layer, half, {.flat_object_applies = layer.kind != "sliding_attention"});
}

void rope_where_theta_is_listed(const Config& config, LayerDraft& layer) {
  const Json thetas = config["layer_rope_theta"];
  if (thetas ? thetas.at(layer.index).as<double>() != 0 : (config.layers() - 1 - layer.index) % 4 != 0)
    rope(config, layer);
}

void rope_per_layer(const Config& config, LayerDraft& layer) {
  RopeSource source{.flat_object_applies = layer.kind == "full_attention"};
  if (const Json thetas = config["rope_theta"]; thetas.is_array()) source.theta = thetas.at(layer.index).as<double>();
  if (const Json parts = config["partial_rotary_factors"]; !parts.empty()) {
    source.dim = part_of_head(parts.at(layer.index), layer.spec.head_dim);
  }
  add_rope(config, layer, half, source);
}

void rope_with_mscales(const Config& config, LayerDraft& layer) {
  rope(config, layer);
  std::optional<RopeScaling>& scaling = layer.spec.position_encoding.scaling;
  if (!scaling || scaling->rope_type != RopeType::longrope) return;
  const bool extended = layer.max_positions > scaling->original_max_position_embeddings;
  scaling->attention_factor = rope_object(config, layer)[extended ? "long_mscale" : "short_mscale"].as<double>();
}

void latent_rope(const Config& config, LayerDraft& layer) {
  if (!layer.latent_dim) return rope(config, layer);
  add_rope(config, layer, config.flag("rope_interleave") ? interleaved : half,
           {.dim = config.count("qk_rope_head_dim")});
  PositionEncoding& encoding = layer.spec.position_encoding;
  encoding.offset = config.count("qk_nope_head_dim");
  if (!encoding.scaling) return;
  const double magnitude =
      yarn_magnitude(encoding.scaling->factor.value_or(1), rope_object(config, layer)["mscale_all_dim"].value_or(0.0));
  *layer.spec.scale *= magnitude * magnitude;
}

void gptj_rope(const Config& config, LayerDraft& layer) {
  layer.spec.position_encoding = {.type = PositionType::rope,
                                  .dim = config["rotary_dim"].maybe<int>(),
                                  .pairing = interleaved,
                                  .apply = RopeApply::on_write};
}

void chatglm_rope(const Config& config, LayerDraft& layer) {
  if (config["position_encoding_2d"]) config["position_encoding_2d"].must_be("left out, as it is from ChatGLM2 on");
  add_rope(config, layer, config.flag("original_rope") ? interleaved : half,
           {.dim = layer.spec.head_dim / 2, .theta = 10000 * config["rope_ratio"].value_or(1.0)});
}

// transformers passes over this theta, but the model was trained with it.
void dbrx_rope(const Config& config, LayerDraft& layer) {
  add_rope(config, layer, half, {.theta = config["attn_config"]["rope_theta"].maybe<double>()});
}

void llama4_positions(const Config& config, LayerDraft& layer) {
  if (!has_rope(config, layer)) {
    const Json tuning = config["attn_temperature_tuning"];  // Early configs hold a number.
    if (tuning.is_bool() ? tuning.as<bool>() : tuning.value_or(0) != 0) note_query_scaling(layer);
    return;
  }
  interleaved_rope(config, layer);
  if (!config.flag("use_qk_norm")) return;
  qk_norm(config, layer);  // The model does it after RoPE, which keeps a vector's length.
  layer.notes.emplace_back("the model's Q and K norm has no weights; pass ones to append");
}

void query_scaling_beta(const Config& config, LayerDraft& layer) {
  if (rope_object(config, layer)["llama_4_scaling_beta"]) note_query_scaling(layer);
}

void mrope(const Config& config, LayerDraft& layer) {
  const Json sections = rope_object(config, layer)["mrope_section"];
  layer.spec.append.mrope_sections = sections ? sections.list<int>() : std::vector{16, 24, 24};
}

void interleaved_mrope(const Config& /*config*/, LayerDraft& layer) {
  layer.notes.emplace_back(
      "the model interleaves its M-RoPE sections; the spec is exact for text, and image tokens need append.angles set "
      "to table");
}

void alibi(const Config& /*config*/, LayerDraft& layer) { layer.spec.position_encoding.type = PositionType::alibi; }

void falcon_positions(const Config& config, LayerDraft& layer) {
  if (!config.flag("alibi")) return rope(config, layer);
  alibi(config, layer);
  layer.notes.emplace_back("the model divides its ALiBi slopes by the square root of head_dim; pass them so divided");
}

}  // namespace attnjit::detail::rules
