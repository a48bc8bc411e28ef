#include "plan/family.h"

#include <algorithm>

#include "codegen/hooks.h"
#include "plan/facts.h"
#include "plan/format.h"
#include "plan/summary.h"
#include "plan/walk.h"
#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::detail {

// f16 holds every quantised value exactly and is the cheaper one to convert to. K must match Q, but V need not.
Operands wide_operands(const Spec& spec) {
  const DType scores = spec.dtype == DType::bf16 ? DType::bf16 : DType::f16;
  return {scores, quantised(*spec.kv_dtype) && !spec.shared_kv ? DType::f16 : scores};
}

int tile_bytes(int rows, int channels, DType dtype) { return rows * round_up(channels * bits(dtype) / 8, 128); }

int team_slot_bytes(const Spec& spec, int team_keys) {
  if (!quantised(*spec.kv_dtype)) return 0;
  const Format format = format_of(spec);
  const int channels = std::max(spec.head_dim, *spec.v_head_dim);
  const int bytes = round_up(team_keys * format.code_bytes(channels), 16) + team_keys * format.scale_bytes(channels);
  // A team reads 64 channels at once. The next team's start in the banks where those end.
  const int read = format.code_bytes(64);
  return round_up(bytes + read, 2 * read) - read;
}

double key_bytes(const Spec& spec) {
  return format_of(spec).row_bytes(spec.head_dim + (spec.shared_kv ? 0 : *spec.v_head_dim));
}

Constant prefetch_choice(const Spec& spec, Phase phase, const Target& target, int blocks_per_sm, Tuner& tuner) {
  if (phase == Phase::prefill) return Constant::integer("PREFETCH_KEYS", 0, "prefill is not bound by memory");
  if (is_indexed(spec)) return Constant::integer("PREFETCH_KEYS", 0, "the previous kernel may write the lists");
  if (!target.dependent_launch()) return Constant::integer("PREFETCH_KEYS", 0, "this target starts no kernel early");
  const int bytes = 64 * kib / blocks_per_sm;
  const Pick keys{std::min(512, static_cast<int>(bytes / key_bytes(spec))), "what arrives while a kernel ends"};
  return choice("PREFETCH_KEYS", tuner.pick(kernel_name(phase), "PREFETCH_KEYS", keys, 0, 1024));
}

Constant empty_items_choice(const Spec& spec, Phase phase, const Target& target) {
  const bool clears = phase == Phase::prefill && target.arch == Arch::sm_90a && (spec.mask.range || is_surveyed(spec));
  return Constant::flag("CLEARS_EMPTY_ITEMS", clears, clears ? "the mask may leave many rows with no key" : "");
}

Recipe attention_recipe(const Spec& spec, Phase phase, const Operands& operands) {
  Recipe recipe;
  recipe.purpose = phase == Phase::decode ? "attention for requests with few query tokens"
                                          : "attention for requests with many query tokens";
  recipe.summary = attention_summary(spec);
  recipe.facts = item_facts(spec);
  extend(recipe.facts, score_facts(spec));
  extend(recipe.facts,
         {
             Constant::flag("DECODE", phase == Phase::decode),
             Constant::flag("WIDENED", *spec.kv_dtype != operands.scores, "whether the cache is widened to 16 bits"),
             Constant::flag("FP8_PRODUCTS", operands.scores == DType::fp8_e4m3),
             Constant::alias("OperandType", operands.scores, "Q and K on the tensor cores"),
             Constant::alias("ValueType", operands.values, "the weights and V on the tensor cores"),
         });
  recipe.choices = {walk_choice(spec), format_of(spec).choice()};
  recipe.generated.push_back(hooks(spec));
  return recipe;
}

}  // namespace attnjit::detail
