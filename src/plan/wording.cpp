#include "plan/wording.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "spec/print.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

std::string window_rule(const Mask& mask) {
  const int before = *mask.window - 1;
  return formatted("j >= p - {0}: the window of {1} counts the query's own key, so window_left is {0}{2}", before,
                   *mask.window,
                   mask.sink_tokens ? formatted("; or else j < {}, the sink tokens", *mask.sink_tokens) : "");
}

std::string pair_words(const Spec& spec) {
  const PositionEncoding& rope = spec.position_encoding;
  const int first = rope.offset, dim = *rope.dim;
  const bool halves = rope.pairing == RopePairing::half;
  return formatted("Channels {} to {} of {} turn, in {}: the first pair is channels {} and {}, and the next {} and {}.",
                   first, first + dim - 1, spec.head_dim,
                   halves ? "two halves (NeoX style)" : "interleaved pairs (GPT-J style)", first,
                   first + (halves ? dim / 2 : 1), first + (halves ? 1 : 2), first + (halves ? dim / 2 + 1 : 3));
}

/// The keys of `scaling` as the spec prints them, so that none can be forgotten.
std::string scaling_words(const Spec& spec) {
  const auto scaling = nlohmann::ordered_json::parse(one_line_json(spec))["position_encoding"]["scaling"];
  std::vector<std::string> settings;
  for (const auto& item : scaling.items()) {
    const auto& value = item.value();
    if (value.is_array()) {
      settings.push_back(formatted("{} {}", item.key(), value.get<std::vector<double>>()));
    } else if (!value.is_null()) {
      settings.push_back(formatted("{} {}", item.key(), value.is_string() ? value.get<std::string>() : value.dump()));
    }
  }
  const PositionEncoding& rope = spec.position_encoding;
  if (rope.max_positions) settings.push_back(formatted("max_positions {}", *rope.max_positions));
  const RopeFrequencies frequencies = rope_frequencies(rope);
  return formatted(
      "That is scaled as in transformers, with {}. So the first pair turns by {:.6g} and the last by {:.6g}, "
      "and cos and sin are multiplied by {:.6g}.",
      fmt::join(settings, ", "), frequencies.radians.front(), frequencies.radians.back(), frequencies.factor);
}

std::string value_words(const Spec& spec) {
  const std::string_view type = name(*spec.kv_dtype);
  const std::string_view scales = spec.shared_kv ? "k_scale" : "k_scale or v_scale";
  if (*spec.kv_dtype == DType::nvfp4) {
    return formatted(
        "It holds nvfp4, low nibble first. A real value is its code, times the e4m3 block scale of its 16 "
        "channels, times {}, which is 1 if not given.",
        scales);
  }
  if (!quantised(*spec.kv_dtype)) return formatted("It holds {}, with no scale.", type);
  if (!spec.kv_scales) {
    return formatted(
        "It holds {}. A real value is the stored one times {} (not divided by it), which is 1 if not given.", type,
        scales);
  }
  const auto& [block, scale_type, tail] = *spec.kv_scales;
  return formatted(
      "It holds {}. A real value is its code times a block scale: each key and head has one for {}, as {}.{}", type,
      block ? formatted("every {} channels", *block) : "all its channels",
      scale_type == ScaleType::f32 ? "f32" : "a byte b that means 2^(b - 127)",
      tail > 0 ? formatted(" The last {} channels are bf16 with no scale, in k_tail.", tail) : "");
}

}  // namespace

std::string counted(int count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string head_mapping(const Spec& spec) {
  const int group = group_size(spec);
  if (group == 1) return formatted("Query head h of {} reads KV head h.", spec.heads);
  if (*spec.kv_heads == 1) return formatted("All {} query heads read the one KV head.", spec.heads);
  return formatted("Query head h of {} reads KV head h / {} of {}, so heads 0 to {} share the first (not h % {}).",
                   spec.heads, group, *spec.kv_heads, group - 1, *spec.kv_heads);
}

std::vector<std::string> built_in_rules(const Mask& mask) {
  std::vector<std::string> rules;
  if (mask.causal) rules.emplace_back("j <= p: causal, with its own key, so the last query sees up to the last key");
  if (mask.window) rules.push_back(window_rule(mask));
  if (mask.window_right) {
    rules.push_back(formatted("j <= p + {0}: its own key, and up to {0} after it", *mask.window_right));
  }
  if (mask.chunk)
    rules.push_back(formatted("j / {0} == p / {0}: both are in one chunk, counted from key 0", *mask.chunk));
  if (mask.range)
    rules.emplace_back("first <= j < end, from the query's row of key_ranges, counted from its request's first key");
  return rules;
}

std::string unit_words(int unit) {
  return unit == 1 ? "key u" : formatted("keys {0} * u to {0} * u + {1}", unit, unit - 1);
}

std::string list_rule(const Spec& spec) {
  const auto [count, unit, per, queries] = *spec.select;
  const char* heads = per == SelectPer::query     ? "all heads share a list"
                      : per == SelectPer::kv_head ? "each KV head has its own list"
                                                  : "each query head has its own list";
  return formatted(
      "its list of up to {} in selected names j, where entry u is {} of the request, not a slot of the cache, "
      "and a negative one is skipped; {}{}",
      count, unit_words(unit), heads, queries > 1 ? formatted("; {} successive queries share theirs", queries) : "");
}

std::vector<std::string> rope_words(const Spec& spec, RopeAngles angles) {
  const PositionEncoding& rope = spec.position_encoding;
  std::vector<std::string> words{pair_words(spec)};
  if (angles == RopeAngles::table) {
    words.emplace_back("cos and sin come from your table as they are, with no theta or scaling.");
  } else {
    words.push_back(formatted("Pair n turns by {}^(-2n / {}) radians for each position.", rope.theta, *rope.dim));
    if (rope.scaling) words.push_back(scaling_words(spec));
  }
  if (const std::vector<int>& sections = spec.append.mrope_sections; !sections.empty()) {
    words.push_back(
        formatted("With three rows of positions, the first {} pairs follow row 0, the next {} row 1 and the "
                  "last {} row 2.",
                  sections[0], sections[1], sections[2]));
  }
  return words;
}

std::string place_words(const Spec& spec) {
  if (spec.page_size == 0)
    return "It has no pages: key j is row kv_indptr[request] + j, or row j of the request's linear cache.";
  return formatted("Key j is row j % {0} of the page at entry j / {0} of its request's table.", spec.page_size);
}

std::vector<std::string> cache_words(const Spec& spec) {
  const std::string channels =
      spec.shared_kv ? formatted("K has {} channels, and V is the first {} of them.", spec.head_dim, *spec.v_head_dim)
                     : formatted("K has {} channels, and V has {}.", spec.head_dim, *spec.v_head_dim);
  return {place_words(spec), formatted("{} {}", channels, value_words(spec))};
}

}  // namespace attnjit::detail
