// The planning of the cache operations and of merge. All are bound by memory, and give each warp one item of work.
#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "plan/facts.h"
#include "plan/format.h"
#include "plan/recipes.h"
#include "plan/summary.h"
#include "spec/storage.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

int row_bytes(int channels, DType dtype) { return channels * bits(dtype) / 8; }
int power_of_two_below(int n) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(n, 1)))); }
int power_of_two_from(int n) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(n))); }

template <class... Args>
[[noreturn]] void unfit(Operation operation, fmt::format_string<Args...> message, Args&&... args) {
  fail(ErrorCode::unsupported, "operation {} does not fit this spec: {}", name(operation),
       formatted(message, std::forward<Args>(args)...));
}

/// The kernel has the name of its operation. `LaunchRecord::tile_rows` will be the rows, or heads, of one warp.
Recipe begin_recipe(const Spec& spec, Operation operation, std::string purpose, std::string summary, Tuner& tuner) {
  const std::string kernel(name(operation));
  const Pick threads =
      tuner.pick(kernel, "THREADS", {128, "small blocks spread a short batch over the GPU"}, 32, 512, 32);
  Recipe recipe{.launch = {.name = kernel, .threads = threads.value},
                .purpose = std::move(purpose),
                .summary = std::move(summary),
                .entry = formatted("{}/{}.cu", operation == Operation::merge ? "merge" : "cache", kernel),
                .facts = layout_facts(spec),
                .choices = {Constant::integer("THREADS", threads.value, threads.reason)}};
  recipe.facts.push_back(Constant::alias("InputType", *spec.append.input_dtype));
  if (operation != Operation::merge) {
    extend(recipe.facts, format_facts(spec));
    recipe.choices.push_back(format_choice(spec));
  }
  return recipe;
}

void choose_warp_heads(Recipe& recipe, Pick preferred, Tuner& tuner) {
  const Pick heads = tuner.pick(recipe.launch.name, "WARP_HEADS", std::move(preferred), 1, 128);
  recipe.choices.push_back(Constant::integer("WARP_HEADS", heads.value, heads.reason));
  recipe.launch.tile_rows = heads.value;
}

void choose_row_lanes(Recipe& recipe, Pick preferred, Tuner& tuner) {
  const Pick lanes = tuner.pick(recipe.launch.name, "ROW_LANES", std::move(preferred), 2, 32);
  if (32 % lanes.value != 0) {
    refuse("tuning {}.ROW_LANES is {}; accepted: 2, 4, 8, 16 or 32", recipe.launch.name, lanes.value);
  }
  recipe.choices.push_back(Constant::integer("ROW_LANES", lanes.value, lanes.reason));
  recipe.launch.tile_rows = 32 / lanes.value;
}

std::vector<Constant> write_facts(const Spec& spec) {
  const AppendOptions& append = spec.append;
  const std::vector<int>& sections = append.mrope_sections;
  const DType input = *append.input_dtype;
  std::vector<Constant> facts{
      Constant::alias("RoundedType",
                      quantised(input)        ? DType::f32
                      : quantised(spec.dtype) ? input
                                              : spec.dtype,
                      "what values are rounded to before they are quantised"),
      Constant::flag("BIAS", append.bias),
      Constant::flag("QK_NORM", append.qk_norm.has_value()),
      Constant::real("NORM_EPS", append.qk_norm ? append.qk_norm->eps : 0),
      Constant::flag("ROTATE", rotates_on_write(spec)),
      Constant::flag("ANGLE_TABLE", append.angles == RopeAngles::table, "whether the caller passes cos and sin"),
      Constant::flag("MROPE", !sections.empty()),
      Constant::integer("MROPE_SECOND", sections.empty() ? 0 : sections[0], "the first pair of the second section"),
      Constant::integer("MROPE_THIRD", sections.empty() ? 0 : sections[0] + sections[1]),
  };
  if (rotates_on_write(spec)) extend(facts, rope_facts(spec.position_encoding));
  return facts;
}

void require_latent_cache(const Spec& spec, Operation operation) {
  if (!spec.shared_kv) unfit(operation, "shared_kv is false; accepted: true, as a latent cache has");
  if (*spec.kv_heads != 1) unfit(operation, "kv_heads is {}; accepted: 1, as a latent cache has", *spec.kv_heads);
}

}  // namespace

Recipe append_recipe(const Spec& spec, Tuner& tuner) {
  Recipe recipe = begin_recipe(spec, Operation::append, "prepares new tokens, and writes them to the cache",
                               write_summary(spec), tuner);
  extend(recipe.facts, write_facts(spec));
  const int widest = row_bytes(std::max(spec.head_dim, *spec.v_head_dim), *spec.append.input_dtype);
  choose_warp_heads(recipe, {power_of_two_below(2048 / widest), "up to 2 KiB in flight, on one set of angles"}, tuner);
  return recipe;
}

Recipe mla_append_recipe(const Spec& spec, Tuner& tuner) {
  constexpr Operation operation = Operation::mla_append;
  require_latent_cache(spec, operation);
  const int latent = *spec.v_head_dim;
  if (latent == spec.head_dim) {
    unfit(operation, "v_head_dim is {}, which leaves no rope part; accepted: less than head_dim, or operation append",
          latent);
  }
  if (spec.kv_scales && storage_of(spec, Side::k).values.channels > latent &&
      latent % spec.kv_scales->block.value_or(spec.head_dim) != 0) {
    unfit(operation,
          "a scale of kv_scales spans the latent and the rope part; accepted: a block that divides "
          "v_head_dim, a tail that holds the rope part, or operation append");
  }
  if (spec.append.bias) unfit(operation, "append.bias is set; only operation append adds one");
  if (spec.append.qk_norm) unfit(operation, "append.qk_norm is set; only operation append applies it");
  if (rotates_on_write(spec) && spec.position_encoding.offset < latent) {
    unfit(operation, "position_encoding.offset is {}, inside the latent; accepted: v_head_dim, which is {}, or more",
          spec.position_encoding.offset, latent);
  }
  Recipe recipe = begin_recipe(spec, operation, "writes new tokens to a latent cache", write_summary(spec), tuner);
  extend(recipe.facts, write_facts(spec));
  const int heads = std::min(power_of_two_below(4096 / row_bytes(latent, *spec.append.input_dtype)), 16);
  choose_warp_heads(recipe, {heads, "up to 4 KiB of Q in flight"}, tuner);
  return recipe;
}

Recipe mla_gather_recipe(const Spec& spec, Tuner& tuner) {
  require_latent_cache(spec, Operation::mla_gather);
  Recipe recipe = begin_recipe(spec, Operation::mla_gather, "copies cached latents to contiguous rows",
                               "Each row of the result is one cached key of a request, with its real values. Rows past "
                               "a request's last key become 0.",
                               tuner);
  const int bytes =
      std::max(storage_of(spec, Side::k).values.bytes(), row_bytes(spec.head_dim, *spec.append.input_dtype));
  const int lanes = bytes > 1152 ? 16 : 8;
  choose_row_lanes(recipe, {lanes, "rows share a warp's look-ups, and still move in whole cache lines"}, tuner);
  return recipe;
}

Recipe mla_expand_recipe(const Spec& spec, Tuner& tuner) {
  constexpr Operation operation = Operation::mla_expand;
  if (spec.shared_kv) unfit(operation, "shared_kv is true; accepted: the spec of the prefill that reads the result");
  if (*spec.kv_heads != spec.heads) {
    unfit(operation, "kv_heads is {}; accepted: heads, which is {}", *spec.kv_heads, spec.heads);
  }
  if (quantised(*spec.kv_dtype)) unfit(operation, "kv_dtype is {}; accepted: f16, bf16 or f32", name(*spec.kv_dtype));
  Recipe recipe = begin_recipe(spec, operation, "lays out per-head K and V for MLA prefill",
                               "Each head's K is its own channels and then the RoPE channels that all heads share. K "
                               "and V go to their key's place, a request's cached tokens before its new ones.",
                               tuner);
  const int bytes = row_bytes(spec.head_dim + *spec.v_head_dim, spec.dtype);
  choose_warp_heads(recipe, {power_of_two_below(4096 / bytes), "up to 4 KiB in flight"}, tuner);
  return recipe;
}

Recipe merge_recipe(const Spec& spec, Tuner& tuner) {
  Recipe recipe = begin_recipe(spec, Operation::merge, "joins (out, lse) pairs that cover different keys",
                               "Each row of the result is the mean of the parts' rows, weighted by exp(lse). Its lse "
                               "is the logarithm of the weights' sum.",
                               tuner);
  const int lanes = std::clamp(power_of_two_from(ceil_div(*spec.v_head_dim, 16)), 2, 32);
  choose_row_lanes(recipe, {lanes, "up to 16 channels for each lane"}, tuner);
  return recipe;
}

}  // namespace attnjit::detail
