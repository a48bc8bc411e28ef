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

// f16 holds every quantised value exactly and is the cheaper one to convert to. K must match Q, but V need not,
// unless its values come with their scales.
Operands wide_operands(const Spec& spec) {
  const DType scores = spec.dtype == DType::bf16 ? DType::bf16 : DType::f16;
  return {scores, quantised(*spec.kv_dtype) && !spec.shared_kv && !spec.kv_scales ? DType::f16 : scores};
}

int tile_bytes(int rows, int channels, DType dtype) { return rows * round_up(channels * bits(dtype) / 8, 128); }

Storage widest_storage(const Spec& spec) {
  return storage_of(spec, spec.head_dim >= *spec.v_head_dim ? Side::k : Side::v);
}

int team_slot_bytes(const Spec& spec, int team_keys) {
  if (!quantised(*spec.kv_dtype)) return 0;
  const Storage row = widest_storage(spec);
  const int bytes = round_up(team_keys * row.values.bytes(), 16) + team_keys * (row.tail_bytes() + row.scale_bytes());
  // A team reads 64 channels at once. The next team's start in the banks where those end.
  const int read = 64 * bits(*spec.kv_dtype) / 8;
  return round_up(bytes + read, 2 * read) - read;
}

Constant prefetch_choice(const Spec& spec, Phase phase, const Target& target, int blocks_per_sm, Tuner& tuner) {
  if (phase != Phase::decode) return Constant::integer("PREFETCH_KEYS", 0, "prefill is not bound by memory");
  if (is_indexed(spec)) return Constant::integer("PREFETCH_KEYS", 0, "the previous kernel may write the lists");
  if (!target.dependent_launch()) return Constant::integer("PREFETCH_KEYS", 0, "this target starts no kernel early");
  const int bytes = 64 * kib / blocks_per_sm;
  const Pick keys{std::min(512, bytes / key_bytes(spec)), "what arrives while a kernel ends"};
  return choice("PREFETCH_KEYS", tuner.pick(kernel_name(phase), "PREFETCH_KEYS", keys, 0, 1024));
}

Constant empty_items_choice(const Spec& spec, Phase phase, const Target& target) {
  const bool clears = phase == Phase::prefill && target.arch == Arch::sm_90a && (spec.mask.range || is_surveyed(spec));
  return Constant::flag("CLEARS_EMPTY_ITEMS", clears, clears ? "the mask may leave many rows with no key" : "");
}

Recipe attention_recipe(const Spec& spec, Phase phase, const Operands& operands) {
  Recipe recipe;
  recipe.purpose = phase == Phase::decode    ? "attention for requests with few query tokens"
                   : phase == Phase::prefill ? "attention for requests with many query tokens"
                                             : "the same as prefill, over the copy of the keys";
  recipe.summary = attention_summary(spec);
  recipe.facts = item_facts(spec);
  extend(recipe.facts, score_facts(spec));
  extend(recipe.facts, format_facts(spec));
  extend(recipe.facts,
         {
             Constant::flag("DECODE", phase == Phase::decode),
             Constant::flag("OVER_COPY", phase == Phase::prefill_copied),
             Constant::flag("SHARES_KEYS", phase == Phase::decode && shares_keys(spec),
                            "whether an item may serve several requests"),
             Constant::flag("WIDENED", *spec.kv_dtype != operands.scores, "whether the cache is widened to 16 bits"),
             Constant::flag("FP8_PRODUCTS", operands.values == DType::fp8_e4m3),
             Constant::alias("OperandType", operands.scores, "Q and K on the tensor cores"),
             Constant::alias("ValueType", operands.values, "the weights and V on the tensor cores"),
         });
  recipe.choices = {walk_choice(spec), format_choice(spec)};
  recipe.generated.push_back(hooks(spec));
  return recipe;
}

}  // namespace attnjit::detail
