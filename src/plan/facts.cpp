#include "plan/facts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "spec/limits.h"
#include "spec/rope.h"
#include "spec/traits.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

Constant alibi_slopes(int heads) {
  const int n = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<std::string> slopes;
  slopes.reserve(heads);
  for (int h = 0; h < heads; ++h) {
    slopes.push_back(float_literal(std::exp2(h < n ? -8.0 * (h + 1) / n : -4.0 * (2 * (h - n) + 1) / n)));
  }
  return Constant::table("float", "DEFAULT_SLOPES", slopes);
}

}  // namespace

std::vector<Constant> layout_facts(const Spec& spec) {
  return {
      Constant::integer("HEADS", spec.heads),
      Constant::integer("KV_HEADS", *spec.kv_heads),
      Constant::integer("GROUP", group_size(spec), "query heads for each KV head"),
      Constant::integer("HEAD_DIM", spec.head_dim),
      Constant::integer("V_DIM", *spec.v_head_dim),
      Constant::integer("PAGE_SIZE", spec.page_size, spec.page_size == 0 ? "contiguous KV" : ""),
      Constant::flag("SHARED_KV", spec.shared_kv, "whether V is the first V_DIM channels of K"),
      Constant::alias("QueryType", spec.dtype),
      Constant::alias("CacheType", *spec.kv_dtype),
      Constant::alias("OutType", *spec.out_dtype),
  };
}

std::vector<Constant> item_facts(const Spec& spec) {
  std::vector<Constant> facts = layout_facts(spec);
  const int apart = group_size(spec) / item_heads(spec);
  facts.push_back(Constant::integer("HEADS_APART", apart, "of the KV_HEADS read each head of the cache"));
  if (apart == 1) return facts;
  *std::ranges::find(facts, "KV_HEADS", &Constant::name) =
      Constant::integer("KV_HEADS", spec.heads, "each head has its own list, and so its own items");
  *std::ranges::find(facts, "GROUP", &Constant::name) = Constant::integer("GROUP", 1);
  return facts;
}

std::vector<Constant> rope_facts(const PositionEncoding& rope) {
  const RopeFrequencies frequencies = rope_frequencies(rope);
  std::vector<std::string> turns;
  for (const double radians : frequencies.radians) {
    const double fraction = std::fmod(radians / (2 * std::numbers::pi), 1.0);
    turns.push_back(formatted("{:#018x}", static_cast<std::uint64_t>(std::ldexp(fraction, 64))));
  }
  return {
      Constant::integer("ROPE_PAIRS", *rope.dim / 2),
      Constant::integer("ROPE_OFFSET", rope.offset, "the first rotated channel"),
      Constant::flag("ROPE_INTERLEAVED", rope.pairing == RopePairing::interleaved),
      Constant::real("ROPE_FACTOR", frequencies.factor, "multiplies cos and sin"),
      Constant::table("u64", "ROPE_TURNS", turns, "each pair's angle at position 1, in 2^-64 turns"),
  };
}

std::vector<Constant> score_facts(const Spec& spec) {
  const Mask& mask = spec.mask;
  const Select select = spec.select.value_or(Select{.unit = 0, .queries = 0});
  std::vector<Constant> facts{
      Constant::integer("MAX_KV_LEN", limits::kv_len),
      Constant::flag("CAUSAL", mask.causal),
      Constant::integer("WINDOW", mask.window.value_or(0), mask.window ? "counts the query's own key" : "off"),
      Constant::integer("WINDOW_AHEAD", mask.window_right.value_or(-1) + 1,
                        mask.window_right ? "counts the query's own key" : "off"),
      Constant::integer("SINK_TOKENS", mask.sink_tokens.value_or(0), mask.sink_tokens ? "" : "off"),
      Constant::integer("CHUNK", mask.chunk.value_or(0), mask.chunk ? "" : "off"),
      Constant::flag("RANGE", mask.range, "whether each query has a range of keys"),
      Constant::flag("SELECT", spec.select.has_value(), "whether only listed keys are visible"),
      Constant::integer("SELECT_COUNT", select.count, "entries of a list"),
      Constant::integer("SELECT_UNIT", select.unit, "keys of an entry"),
      Constant::integer("SELECT_LISTS", select_lists(spec), "for each query"),
      Constant::integer("SELECT_QUERIES", select.queries, "that share a list"),
      Constant::flag("INDEXED", is_indexed(spec), "whether the kernels read the lists themselves"),
      Constant::flag("CUSTOM_MASK", mask.custom != CustomMask::none),
      Constant::flag("TAIL_MASK", mask.custom == CustomMask::tail, "whether the bits cover only the last q_len keys"),
      Constant::real("SCALE", *spec.scale),
      Constant::real("SOFTCAP", spec.softcap.value_or(0), spec.softcap ? "" : "off"),
      Constant::flag("BIAS", spec.bias.has_value()),
      Constant::alias("BiasType", spec.bias.value_or(DType::f32)),
      Constant::flag("SINKS", spec.sinks, "whether each head has a sink logit"),
      Constant::flag("ALIBI", has_alibi(spec)),
      Constant::flag("ROPE", rotates_on_read(spec), "whether Q and K are rotated as they are read"),
      Constant::flag("HOOKS", has_hooks(spec)),
      Constant::flag("SCORE_MOD", !spec.score_mod.empty()),
      Constant::flag("MASK_MOD", !spec.mask_mod.empty()),
      Constant::flag("SURVEYED", is_surveyed(spec), "whether a survey lists each item's steps"),
      Constant::flag("SURVEYED_MASK_MOD", surveys_mask_mod(spec), "whether it runs mask_mod for that"),
      Constant::flag("USES_POSITIONS", uses_positions(spec), "whether q_positions can matter"),
      Constant::flag("BATCH_INVARIANT", spec.batch_invariant),
  };
  if (has_alibi(spec)) facts.push_back(alibi_slopes(spec.heads));
  if (rotates_on_read(spec)) extend(facts, rope_facts(spec.position_encoding));
  return facts;
}

}  // namespace attnjit::detail
