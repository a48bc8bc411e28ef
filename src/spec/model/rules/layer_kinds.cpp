// Which layers have a window, chunks or no attention.
#include <algorithm>

#include "spec/model/rope_import.h"
#include "spec/model/rules.h"

namespace attnjit::detail::rules {
namespace {

/// Sets the layer's kind from `layer_types`, or else to `usual()`, and its window or chunk with that.
template <class Usual>
void set_kind(const Config& config, LayerDraft& layer, Usual usual) {
  const Json types = config["layer_types"];
  layer.kind = types.empty() ? std::string(usual()) : types.at(layer.index).as<std::string>();
  if (layer.kind == "attention") layer.kind = "full_attention";
  if (layer.kind == "sliding_attention") layer.spec.mask.window = config["sliding_window"].maybe<int>();
  if (layer.kind == "chunked_attention") layer.spec.mask.chunk = config["attention_chunk_size"].maybe<int>();
}

const char* sliding_if(bool sliding) { return sliding ? "sliding_attention" : "full_attention"; }
const char* linear_unless(bool full) { return full ? "full_attention" : "linear_attention"; }

bool is_even(const LayerDraft& layer) { return layer.index % 2 == 0; }
bool is_late(const Config& config, const LayerDraft& layer) {
  return layer.index >= config["max_window_layers"].as<int>();
}
bool has_entry(const Json& list, int value) { return std::ranges::count(list.list<int>(), value) > 0; }

}  // namespace

void window_everywhere(const Config& config, LayerDraft& layer) {
  layer.spec.mask.window = config["sliding_window"].maybe<int>();
}

void cross_attention_layers(const Config& config, LayerDraft& layer) {
  if (has_entry(config["cross_attention_layers"], layer.index)) layer.kind = "cross_attention";
}

void block_configs(const Config& config, LayerDraft& layer) {
  const Json blocks = config["block_configs"];
  if (blocks.empty()) return;
  const Json block = blocks.at(layer.index)["attention"];
  if (block["no_op"].value_or(false) || block["replace_with_linear"].value_or(false)) {
    layer.kind = "no_op";
    return;
  }
  const Json group = block["n_heads_in_group"];
  if (group.as<int>() < 1 || layer.spec.heads % group.as<int>() != 0) group.must_be("a divisor of the heads");
  layer.spec.kv_heads = layer.spec.heads / group.as<int>();
  if (block["window_length"]) layer.spec.mask.window = block["window_length"].as<int>();
}

void two_way_unless_decoder(const Config& config, LayerDraft& layer) {
  const Json positions = config["position_embedding_type"];
  if (positions && positions.as<std::string>() != "absolute") positions.must_be("\"absolute\"");
  layer.spec.mask.causal = config.flag("is_decoder");
}

void listed_layer_types(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [] { return "full_attention"; });
}

void window_if_sized(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(static_cast<bool>(config["sliding_window"])); });
}

void window_in_even_layers(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(is_even(layer)); });
}

void window_in_early_even_layers(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(is_even(layer) && !is_late(config, layer)); });
}

void window_in_late_layers(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(is_late(config, layer)); });
}

void window_pattern(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(!layer.ends_run_of(config.count("sliding_window_pattern"))); });
}

void window_pattern_if_sized(const Config& config, LayerDraft& layer) {
  if (config["sliding_window"]) window_pattern(config, layer);
}

void window_pattern_ending_full(const Config& config, LayerDraft& layer) {
  if (layer.index + 1 < config.layers()) window_pattern(config, layer);
}

void window_pattern_from_last(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if((config.layers() - 1 - layer.index) % 4 != 0); });
}

void window_by_hybrid_pattern(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] {
    const Json pattern = config["hybrid_layer_pattern"];
    return sliding_if(pattern ? pattern.at(layer.index).as<int>() != 0 : layer.index > 0 && !layer.ends_run_of(6));
  });
  // This key does not count the query's own position.
  if (layer.spec.mask.window && config["sliding_window_size"])
    layer.spec.mask.window = config.count("sliding_window_size") + 1;
}

void window_without_rope(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return sliding_if(!has_rope(config, layer)); });
}

void chunks_with_rope(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return has_rope(config, layer) ? "chunked_attention" : "full_attention"; });
}

void linear_between_full(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] { return linear_unless(layer.ends_run_of(config.count("full_attention_interval"))); });
}

void linear_unless_listed(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] {
    const Json counted_from_one = config["linear_attn_config"]["full_attn_layers"];
    if (counted_from_one) return linear_unless(has_entry(counted_from_one, layer.index + 1));
    return linear_unless(layer.index > 0 && layer.index % 4 == 0);
  });
}

void hybrid_pattern(const Config& config, LayerDraft& layer) {
  set_kind(config, layer, [&] {
    const Json pattern = config["hybrid_override_pattern"];
    switch (pattern.as<std::string>().at(layer.index)) {
      case '*':
        return "full_attention";
      case 'M':
        return "linear_attention";
      case 'E':
        return "moe";
      case '-':
        return "mlp";
      default:
        pattern.must_be("made of M, E, * and -");
    }
  });
}

}  // namespace attnjit::detail::rules
