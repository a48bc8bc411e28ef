#include "plan/copy.h"

#include <algorithm>

#include "plan/facts.h"
#include "plan/hopper_shape.h"
#include "plan/walk.h"

namespace attnjit::detail {
namespace {

/// All items of a request must cut its keys into the same tiles. Whether there is a copy depends on the whole batch.
bool can_copy(const Spec& spec, const Target& target) {
  const bool same_tiles = !spec.select && !is_surveyed(spec) && !spec.mask.range && !spec.mask.window_right;
  return target.arch == Arch::sm_90a && (quantised(*spec.kv_dtype) || rotates_on_read(spec)) && same_tiles &&
         !spec.batch_invariant && !multiplies_latents_as_stored(spec);
}

Pick preferred_reads(const HopperShape& shape) {
  const Spec& spec = shape.spec;
  if (shape.fp8() && shape.columns() <= 128) return {32, "a step with no copy takes up to a third longer"};
  if (shape.fp8() || rotates_on_read(spec)) return {3, "a step with no copy takes twice as long"};
  if (spec.kv_dtype == DType::fp8_e4m3 && !spec.kv_scales) return {10, "a step with no copy takes a fifth longer"};
  return {6, "a step with no copy takes half as long again"};
}

Recipe copy_recipe(const HopperShape& shape, const Target& target, int least_reads) {
  const Spec& spec = shape.spec;
  const int keys = shape.keys.value;
  const int threads = shape.fp8() ? keys : 128;
  const int team_slot = team_slot_bytes(spec, keys * 8 / threads);
  const int slot =
      shape.fp8() ? tile_bytes(keys, shape.columns(), DType::fp8_e4m3) : std::max(16, team_slot * threads / 8);
  const int shared = std::max(shape.copied_key_bytes(), shape.value_tile_bytes()) + slot;
  Recipe recipe = attention_recipe(spec, shape.phase, shape.operands);
  recipe.purpose = "prepares prefill's keys once";
  recipe.summary =
      "It widens, rotates or transposes each tile of K and V that a prefill request sees, and writes it to the "
      "workspace as the tensor cores take it.";
  recipe.entry = "hopper/copy.cu";
  recipe.launch = {.name = "copy",
                   .threads = threads,
                   .shared_bytes = shared,
                   .blocks_per_sm = std::min(768 / threads, target.shared_bytes_per_sm() / (shared + kib)),
                   .tile_rows = (shape.copied_key_bytes() + shape.value_tile_bytes()) / 128,
                   .tile_keys = keys,
                   .request_rows = least_reads * shape.rows.value};
  recipe.choices.push_back(held_steps_choice(spec, false));
  extend(recipe.facts, {
                           Constant::integer("THREADS", threads),
                           Constant::integer("LOADERS", threads),
                           Constant::integer("BLOCKS_PER_SM", recipe.launch.blocks_per_sm),
                           Constant::integer("ROWS", shape.rows.value),
                           Constant::integer("KEYS", keys),
                           Constant::integer("COPIED_KEY_BYTES", shape.copied_key_bytes()),
                           Constant::integer("VALUE_BYTES", shape.value_tile_bytes()),
                           Constant::integer("TEAM_SLOT_BYTES", team_slot),
                           Constant::integer("SLOT_BYTES", slot),
                           Constant::integer("SHARED_BYTES", shared),
                       });
  return recipe;
}

}  // namespace

std::optional<CopyRecipes> plan_copy(const Spec& spec, const Target& target, Tuner& tuner) {
  if (!can_copy(spec, target)) return std::nullopt;
  const HopperShape shape = choose_hopper_shape(spec, Phase::prefill_copied, target, tuner);
  if (shape.fp8() && !shape.built_in_scores()) return std::nullopt;  // no registers are left for wider steps
  const Pick reads = tuner.pick("schedule", "COPY_LEAST_READS", preferred_reads(shape), 0, 1 << 20);
  return CopyRecipes{copy_recipe(shape, target, reads.value), plan_hopper(spec, Phase::prefill_copied, target, tuner),
                     reads};
}

}  // namespace attnjit::detail
