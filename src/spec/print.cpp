// Spec to JSON, with the keys in the order of the manual.
#include "spec/print.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "spec/names.h"
#include "support/formatted.h"

namespace attnjit {
namespace detail {
namespace {

using nlohmann::ordered_json;

template <class T>
ordered_json or_null(const std::optional<T>& value) {
  return value ? ordered_json(*value) : ordered_json();
}

template <class Sequence>
ordered_json null_if_empty(const Sequence& values) {
  return values.empty() ? ordered_json() : ordered_json(values);
}

ordered_json without_nulls(const ordered_json& object) {
  ordered_json kept = ordered_json::object();
  for (const auto& member : object.items()) {
    if (!member.value().is_null()) kept[member.key()] = member.value();
  }
  return kept;
}

ordered_json json_of(const Mask& mask) {
  return {
      {"causal", mask.causal},
      {"window", or_null(mask.window)},
      {"window_right", or_null(mask.window_right)},
      {"sink_tokens", or_null(mask.sink_tokens)},
      {"chunk", or_null(mask.chunk)},
      {"range", mask.range},
      {"custom",
       mask.custom == CustomMask::tail ? ordered_json("tail") : ordered_json(mask.custom == CustomMask::full)},
  };
}

ordered_json json_of(const Select& select) {
  return {{"count", select.count},
          {"unit", select.unit},
          {"per", name_in(select_per_names, select.per)},
          {"queries", select.queries}};
}

ordered_json json_of(const Indexer& indexer) {
  return {{"heads", indexer.heads},       {"head_dim", indexer.head_dim},
          {"dtype", name(indexer.dtype)}, {"score", name_in(index_score_names, indexer.score)},
          {"first", indexer.first},       {"last", indexer.last}};
}

ordered_json json_of(const KvScales& scales) {
  return {{"block", or_null(scales.block)}, {"type", name_in(scale_type_names, scales.type)}, {"tail", scales.tail}};
}

ordered_json json_of(const RopeScaling& scaling) {
  return without_nulls({
      {"rope_type", name_in(rope_type_names, scaling.rope_type)},
      {"factor", or_null(scaling.factor)},
      {"original_max_position_embeddings", or_null(scaling.original_max_position_embeddings)},
      {"attention_factor", or_null(scaling.attention_factor)},
      {"low_freq_factor", or_null(scaling.low_freq_factor)},
      {"high_freq_factor", or_null(scaling.high_freq_factor)},
      {"beta_fast", or_null(scaling.beta_fast)},
      {"beta_slow", or_null(scaling.beta_slow)},
      {"mscale", or_null(scaling.mscale)},
      {"mscale_all_dim", or_null(scaling.mscale_all_dim)},
      {"truncate", or_null(scaling.truncate)},
      {"short_factor", null_if_empty(scaling.short_factor)},
      {"long_factor", null_if_empty(scaling.long_factor)},
      {"partial_rotary_factor", or_null(scaling.partial_rotary_factor)},
  });
}

ordered_json json_of(const PositionEncoding& encoding) {
  if (encoding.type != PositionType::rope) return {{"type", name_in(position_names, encoding.type)}};
  return {
      {"type", name_in(position_names, encoding.type)},
      {"theta", encoding.theta},
      {"dim", *encoding.dim},
      {"offset", encoding.offset},
      {"pairing", name_in(pairing_names, encoding.pairing)},
      {"apply", name_in(apply_names, encoding.apply)},
      {"scaling", encoding.scaling ? json_of(*encoding.scaling) : ordered_json()},
      {"max_positions", or_null(encoding.max_positions)},
  };
}

ordered_json json_of(const std::vector<HookTensor>& tensors) {
  ordered_json dtypes = ordered_json::object();
  for (const auto& [key, dtype, rank] : tensors) {
    dtypes[key] = rank == 0 ? ordered_json(name(dtype)) : ordered_json{{"dtype", name(dtype)}, {"rank", rank}};
  }
  return dtypes;
}

ordered_json json_of(const std::vector<HookScalar>& scalars) {
  ordered_json dtypes = ordered_json::object();
  for (const auto& [key, dtype] : scalars) dtypes[key] = name(dtype);
  return dtypes;
}

ordered_json json_of(const AppendOptions& append) {
  return {
      {"bias", append.bias},
      {"qk_norm", append.qk_norm ? ordered_json{{"eps", append.qk_norm->eps}} : ordered_json()},
      {"angles", name_in(angles_names, append.angles)},
      {"mrope_sections", null_if_empty(append.mrope_sections)},
      {"input_dtype", name(*append.input_dtype)},
  };
}

ordered_json json_of(const Spec& given) {
  const Spec spec = given.resolved();
  return {
      {"heads", spec.heads},
      {"kv_heads", *spec.kv_heads},
      {"head_dim", spec.head_dim},
      {"v_head_dim", *spec.v_head_dim},
      {"dtype", name(spec.dtype)},
      {"kv_dtype", name(*spec.kv_dtype)},
      {"kv_scales", spec.kv_scales ? json_of(*spec.kv_scales) : ordered_json()},
      {"out_dtype", name(*spec.out_dtype)},
      {"page_size", spec.page_size},
      {"mask", json_of(spec.mask)},
      {"select", spec.select ? json_of(*spec.select) : ordered_json()},
      {"indexer", spec.indexer ? json_of(*spec.indexer) : ordered_json()},
      {"scale", *spec.scale},
      {"softcap", or_null(spec.softcap)},
      {"bias", spec.bias ? ordered_json(name(*spec.bias)) : ordered_json()},
      {"sinks", spec.sinks},
      {"position_encoding", json_of(spec.position_encoding)},
      {"shared_kv", spec.shared_kv},
      {"score_mod", null_if_empty(spec.score_mod)},
      {"mask_mod", null_if_empty(spec.mask_mod)},
      {"tensors", json_of(spec.tensors)},
      {"scalars", json_of(spec.scalars)},
      {"append", json_of(spec.append)},
      {"batch_invariant", spec.batch_invariant},
  };
}

std::string ascii_dump(const ordered_json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, ordered_json::error_handler_t::replace);
}

}  // namespace

std::string compact_json(const Spec& spec, const std::function<bool(std::string_view key)>& wanted) {
  const ordered_json json = json_of(spec);
  std::vector<std::string> lines;
  for (const auto& member : json.items()) {
    const ordered_json& value = member.value();
    if (!wanted(member.key()) || value.empty()) continue;
    const std::string text = ascii_dump(value.is_object() ? without_nulls(value) : value);
    lines.push_back(formatted("  {}: {}", ascii_dump(member.key()), text));
  }
  return formatted("{{\n{}\n}}", fmt::join(lines, ",\n"));
}

std::string one_line_json(const Spec& spec) {
  const std::string text = compact_json(spec, [](std::string_view) { return true; });
  return ascii_dump(ordered_json::parse(text));
}

}  // namespace detail

std::string Spec::to_json() const { return detail::ascii_dump(detail::json_of(*this), 2); }

}  // namespace attnjit
