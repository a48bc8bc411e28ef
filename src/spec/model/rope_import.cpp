#include "spec/model/rope_import.h"

#include <algorithm>

#include "spec/names.h"

namespace attnjit::detail {
namespace {

/// transformers takes a zero here as it takes a missing key.
std::optional<double> nonzero(const Json& json) {
  const std::optional<double> value = json.maybe<double>();
  return value == 0.0 ? std::nullopt : value;
}

std::optional<RopeType> scaling_type(const Json& object) {
  const Json type = object["rope_type"] ? object["rope_type"] : object["type"];
  const std::string word = type.value_or<std::string>("default");
  if (word == "default" || word == "mrope") return std::nullopt;
  // The first Phi-3 configs call longrope "su" or "yarn".
  if ((word == "su" || word == "yarn") && object["long_factor"]) return RopeType::longrope;
  return type.choice(rope_type_names, RopeType::linear);
}

int original_context(const Config& config, const Json& object) {
  constexpr std::string_view key = "original_max_position_embeddings";
  if (config[key]) return config.count(key);
  return object[key] ? object[key].as<int>() : config.count("max_position_embeddings");
}

Json rotary_factor(const Config& config, const Json& object) {
  constexpr std::string_view key = "partial_rotary_factor";
  return object[key] ? object[key] : config[key];
}

/// Takes the keys that the type uses. transformers passes over the others too.
RopeScaling import_scaling(const Config& config, const Json& object, RopeType type) {
  RopeScaling scaling{.rope_type = type};
  if (type == RopeType::proportional) {
    scaling.factor = object["factor"].maybe<double>();
    scaling.partial_rotary_factor = rotary_factor(config, object).value_or(1.0);
    return scaling;
  }
  if (type != RopeType::linear) {
    scaling.original_max_position_embeddings =
        type == RopeType::dynamic ? config.count("max_position_embeddings") : original_context(config, object);
  }
  if (type == RopeType::yarn || type == RopeType::longrope) {
    const double longest = config.count("max_position_embeddings");
    scaling.factor = object["factor"].value_or(longest / std::max(*scaling.original_max_position_embeddings, 1));
    scaling.attention_factor = object["attention_factor"].maybe<double>();
  } else {
    scaling.factor = object["factor"].as<double>();
  }
  if (type == RopeType::llama3) {
    scaling.low_freq_factor = object["low_freq_factor"].as<double>();
    scaling.high_freq_factor = object["high_freq_factor"].as<double>();
  } else if (type == RopeType::longrope) {
    scaling.short_factor = object["short_factor"].list<double>();
    scaling.long_factor = object["long_factor"].list<double>();
  } else if (type == RopeType::yarn) {
    scaling.beta_fast = nonzero(object["beta_fast"]);
    scaling.beta_slow = nonzero(object["beta_slow"]);
    scaling.truncate = object["truncate"].maybe<bool>();
    if (nonzero(object["mscale"]) && nonzero(object["mscale_all_dim"])) {
      scaling.mscale = object["mscale"].as<double>();
      scaling.mscale_all_dim = object["mscale_all_dim"].as<double>();
    }
  }
  return scaling;
}

/// Only the families that have a default for `partial_rotary_factor` heed it. Proportional RoPE spans the whole head.
int rotated_channels(const Config& config, const Json& object, int head_dim) {
  if (!config.defaults()["partial_rotary_factor"] || scaling_type(object) == RopeType::proportional) return head_dim;
  return part_of_head(rotary_factor(config, object), head_dim);
}

}  // namespace

int part_of_head(const Json& fraction, int head_dim) {
  const double value = fraction.value_or(1.0);
  if (!(value > 0 && value <= 1)) fraction.must_be("above 0 and at most 1");
  return static_cast<int>(head_dim * value);
}

Json rope_object(const Config& config, const LayerDraft& layer, const RopeSource& source) {
  for (const Json& object : {config["rope_scaling"], config["rope_parameters"], config.defaults()["rope_parameters"]}) {
    if (!source.group.empty() && object[source.group]) return object[source.group];
    if (object["full_attention"].present() || object["sliding_attention"].present()) return object[layer.kind];
    if (source.flat_object_applies && !object.empty()) return object;
  }
  return config.defaults()["rope_scaling"];
}

void add_rope(const Config& config, LayerDraft& layer, RopePairing pairing, const RopeSource& source) {
  const Json object = rope_object(config, layer, source);
  const Json theta = object["rope_theta"] ? object["rope_theta"] : config[source.theta_key];
  PositionEncoding rope{.type = PositionType::rope, .pairing = pairing, .apply = RopeApply::on_write};
  rope.theta = source.theta ? *source.theta : theta.value_or(rope.theta);
  rope.dim = source.dim ? *source.dim : rotated_channels(config, object, layer.spec.head_dim);
  if (const std::optional<RopeType> type = scaling_type(object)) rope.scaling = import_scaling(config, object, *type);
  layer.spec.position_encoding = rope;
}

bool has_rope(const Config& config, const LayerDraft& layer) {
  const Json listed = config["no_rope_layers"];  // Despite its name, it holds 1 for the layers that have RoPE.
  if (listed.empty()) return !layer.ends_run_of(config.count("no_rope_layer_interval"));
  const Json entry = listed.at(layer.index);
  return entry.is_bool() ? entry.as<bool>() : entry.as<int>() != 0;
}

}  // namespace attnjit::detail
