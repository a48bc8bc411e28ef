// JSON to Spec. Only the form of each value is checked here: ranges and combinations are left to Spec::resolved.
#include <algorithm>

#include "attnjit/spec.h"
#include "spec/json.h"
#include "spec/names.h"
#include "support/text.h"

namespace attnjit {
namespace detail {
namespace {

/// What other libraries call our keys, and our keys given at the wrong level.
void redirect_foreign_keys(const Json& root) {
  static constexpr std::pair<std::string_view, std::string_view> meanings[] = {
      {"num_attention_heads", "heads"},
      {"num_qo_heads", "heads"},
      {"num_key_value_heads", "kv_heads"},
      {"head_size", "head_dim"},
      {"block_size", "page_size"},
      {"logits_soft_cap", "softcap"},
      {"causal", "mask.causal"},
      {"is_causal", "mask.causal"},
      {"window", "mask.window"},
      {"sliding_window", "mask.window"},
      {"window_left", "mask.window, which is window_left + 1"},
      {"window_right", "mask.window_right"},
      {"range", "mask.range"},
      {"sink_tokens", "mask.sink_tokens"},
      {"chunk", "mask.chunk"},
      {"rope", "position_encoding"},
      {"alibi", "position_encoding"},
      {"rope_theta", "position_encoding.theta"},
      {"rope_scaling", "position_encoding.scaling"},
  };
  for (const auto& [key, ours] : meanings) {
    if (root[key].present()) reject("unknown key \"{}\"; did you mean {}?", key, ours);
  }
}

Mask read_mask(const Json& json) {
  if (!json) return {};
  if (!json.is_object()) return {.causal = json.choice(std::array{"none"sv, "causal"sv}, true)};
  json.allow_keys({"causal", "window", "window_right", "sink_tokens", "chunk", "range", "custom"});
  Mask mask{.causal = json["causal"].value_or(true),
            .window = json["window"].maybe<int>(),
            .sink_tokens = json["sink_tokens"].maybe<int>(),
            .chunk = json["chunk"].maybe<int>(),
            .window_right = json["window_right"].maybe<int>(),
            .range = json["range"].value_or(false)};
  if (const Json custom = json["custom"]; custom.is_bool()) {
    mask.custom = custom.as<bool>() ? CustomMask::full : CustomMask::none;
  } else if (custom) {
    if (!custom.is_string() || lower_case(custom.as<std::string>()) != "tail")
      custom.must_be("false, true or \"tail\"");
    mask.custom = CustomMask::tail;
  }
  return mask;
}

std::optional<Select> read_select(const Json& json) {
  if (!json) return std::nullopt;
  json.allow_keys({"count", "unit", "per", "queries"});
  constexpr Select usual;
  return Select{.count = json["count"].as<int>(),
                .unit = json["unit"].value_or(usual.unit),
                .per = json["per"].choice(select_per_names, usual.per),
                .queries = json["queries"].value_or(usual.queries)};
}

std::optional<Indexer> read_indexer(const Json& json) {
  if (!json) return std::nullopt;
  json.allow_keys({"heads", "head_dim", "dtype", "score", "first", "last"});
  constexpr Indexer usual;
  return Indexer{.heads = json["heads"].as<int>(),
                 .head_dim = json["head_dim"].value_or(usual.head_dim),
                 .dtype = json["dtype"].value_or(usual.dtype),
                 .score = json["score"].choice(index_score_names, usual.score),
                 .first = json["first"].value_or(usual.first),
                 .last = json["last"].value_or(usual.last)};
}

std::optional<KvScales> read_kv_scales(const Json& json) {
  if (!json) return std::nullopt;
  json.allow_keys({"block", "type", "tail"});
  return KvScales{.block = json["block"].maybe<int>(),
                  .type = json["type"].choice(scale_type_names, ScaleType::f32),
                  .tail = json["tail"].value_or(0)};
}

std::optional<RopeScaling> read_scaling(const Json& json) {
  if (!json) return std::nullopt;
  json.allow_keys({"rope_type", "type", "factor", "original_max_position_embeddings", "attention_factor",
                   "low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim",
                   "truncate", "short_factor", "long_factor", "partial_rotary_factor"});
  // Older configs say `type`, and transformers saves both.
  const Json type = json["rope_type"] || !json["type"] ? json["rope_type"] : json["type"];
  if (!type) type.must_be(alternatives(rope_type_names));
  if (type.is_string() && lower_case(type.as<std::string>()) == "default") {
    json.allow_keys({"rope_type", "type"});
    return std::nullopt;
  }
  const RopeType rope_type = type.choice(rope_type_names, RopeType::linear);
  if (json["type"].choice(rope_type_names, rope_type) != rope_type) json["type"].must_be("the same as rope_type");
  return RopeScaling{.rope_type = rope_type,
                     .factor = json["factor"].maybe<double>(),
                     .original_max_position_embeddings = json["original_max_position_embeddings"].maybe<int>(),
                     .attention_factor = json["attention_factor"].maybe<double>(),
                     .low_freq_factor = json["low_freq_factor"].maybe<double>(),
                     .high_freq_factor = json["high_freq_factor"].maybe<double>(),
                     .beta_fast = json["beta_fast"].maybe<double>(),
                     .beta_slow = json["beta_slow"].maybe<double>(),
                     .mscale = json["mscale"].maybe<double>(),
                     .mscale_all_dim = json["mscale_all_dim"].maybe<double>(),
                     .truncate = json["truncate"].maybe<bool>(),
                     .short_factor = json["short_factor"].list<double>(),
                     .long_factor = json["long_factor"].list<double>(),
                     .partial_rotary_factor = json["partial_rotary_factor"].maybe<double>()};
}

PositionEncoding read_position_encoding(const Json& json) {
  if (!json.is_object()) return {.type = json.choice(position_names, PositionType::none)};
  json.allow_keys({"type", "theta", "dim", "offset", "pairing", "apply", "scaling", "max_positions"});
  if (!json["type"]) json["type"].must_be(alternatives(position_names));
  const PositionType type = json["type"].choice(position_names, PositionType::none);
  if (type != PositionType::rope) {
    for (const std::string& key : json.keys()) {
      if (key != "type" && json[key]) json[key].must_be("left out unless the type is rope");
    }
    return {.type = type};
  }
  static const PositionEncoding usual;
  return {.type = type,
          .theta = json["theta"].value_or(usual.theta),
          .dim = json["dim"].maybe<int>(),
          .offset = json["offset"].value_or(usual.offset),
          .pairing = json["pairing"].choice(pairing_names, usual.pairing),
          .apply = json["apply"].choice(apply_names, usual.apply),
          .scaling = read_scaling(json["scaling"]),
          .max_positions = json["max_positions"].maybe<int>()};
}

/// `json` is a dtype or an object.
HookTensor read_tensor(const std::string& name, const Json& json) {
  if (!json.is_object()) return {name, json.as<DType>()};
  json.allow_keys({"name", "dtype", "rank"});
  return {name, json["dtype"].as<DType>(), json["rank"].value_or(0)};
}

HookScalar read_scalar(const std::string& name, const Json& json) {
  if (json.is_object()) json.allow_keys({"name", "dtype"});
  return {name, (json.is_object() ? json["dtype"] : json).as<DType>()};
}

/// Either {"table": "f32"} or [{"name": "table", "dtype": "f32"}].
template <class Input>
std::vector<Input> read_named(const Json& json, Input (*read)(const std::string&, const Json&)) {
  std::vector<Input> inputs;
  if (json.is_array()) {
    for (const Json& item : json.items()) {
      if (!item.is_object()) item.must_be("an object");
      inputs.push_back(read(item["name"].as<std::string>(), item));
    }
    return inputs;
  }
  for (const std::string& name : json.keys()) {
    if (json[name].is_object() && json[name]["name"]) json[name]["name"].must_be("left out, as the key is the name");
    inputs.push_back(read(name, json[name]));
  }
  return inputs;
}

std::optional<QkNorm> read_qk_norm(const Json& json) {
  if (!json) return std::nullopt;
  if (json.is_bool()) return json.as<bool>() ? std::optional(QkNorm{}) : std::nullopt;
  if (!json.is_object()) json.must_be("true, false or an object with eps");
  json.allow_keys({"eps"});
  return QkNorm{.eps = json["eps"].value_or(QkNorm{}.eps)};
}

AppendOptions read_append(const Json& json) {
  json.allow_keys({"bias", "qk_norm", "angles", "mrope_sections", "input_dtype"});
  return {.bias = json["bias"].value_or(false),
          .qk_norm = read_qk_norm(json["qk_norm"]),
          .angles = json["angles"].choice(angles_names, RopeAngles::computed),
          .mrope_sections = json["mrope_sections"].list<int>(),
          .input_dtype = json["input_dtype"].maybe<DType>()};
}

Spec read_spec(const Json& json) {
  redirect_foreign_keys(json);
  json.allow_keys({"heads",
                   "kv_heads",
                   "head_dim",
                   "v_head_dim",
                   "dtype",
                   "kv_dtype",
                   "out_dtype",
                   "page_size",
                   "mask",
                   "scale",
                   "softcap",
                   "sinks",
                   "position_encoding",
                   "shared_kv",
                   "score_mod",
                   "mask_mod",
                   "tensors",
                   "append",
                   "batch_invariant",
                   "bias",
                   "select",
                   "scalars",
                   "kv_scales",
                   "indexer"});
  Spec spec;
  spec.heads = json["heads"].as<int>();
  spec.kv_heads = json["kv_heads"].maybe<int>();
  spec.head_dim = json["head_dim"].as<int>();
  spec.v_head_dim = json["v_head_dim"].maybe<int>();
  spec.dtype = json["dtype"].value_or(spec.dtype);
  spec.kv_dtype = json["kv_dtype"].maybe<DType>();
  spec.out_dtype = json["out_dtype"].maybe<DType>();
  spec.page_size = json["page_size"].value_or(0);
  spec.mask = read_mask(json["mask"]);
  spec.scale = json["scale"].maybe<double>();
  spec.softcap = json["softcap"].maybe<double>();
  spec.sinks = json["sinks"].value_or(false);
  spec.position_encoding = read_position_encoding(json["position_encoding"]);
  spec.shared_kv = json["shared_kv"].value_or(false);
  spec.score_mod = json["score_mod"].value_or<std::string>("");
  spec.mask_mod = json["mask_mod"].value_or<std::string>("");
  spec.tensors = read_named(json["tensors"], read_tensor);
  spec.append = read_append(json["append"]);
  spec.batch_invariant = json["batch_invariant"].value_or(false);
  spec.bias = json["bias"].maybe<DType>();
  spec.select = read_select(json["select"]);
  spec.scalars = read_named(json["scalars"], read_scalar);
  spec.kv_scales = read_kv_scales(json["kv_scales"]);
  spec.indexer = read_indexer(json["indexer"]);
  return spec;
}

}  // namespace
}  // namespace detail

Spec Spec::from_json(std::string_view text) {
  return detail::read_spec(detail::Json::parse(text, "the spec")).resolved();
}

}  // namespace attnjit
