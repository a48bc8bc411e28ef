#include "plan/walk.h"

#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::detail {

Constant walk_choice(const Spec& spec) {
  if (is_indexed(spec)) return Constant::file("WALK", "keys/indexed.cuh", "the keys of a list are gathered");
  if (is_surveyed(spec)) return Constant::file("WALK", "keys/list.cuh", "a survey lists the tiles that show a key");
  return Constant::file("WALK", "keys/range.cuh", "the built-in masks show a span of keys");
}

Constant held_steps_choice(const Spec& spec, bool in_a_hurry) {
  if (in_a_hurry) return {"using", "HeldSteps", "struct Steps", "a step has no time to wait for shared memory"};
  if (is_surveyed(spec)) return {"using", "HeldSteps", "struct Steps", "the Walk cuts them to its own list"};
  return {"using", "HeldSteps", "const struct Steps&", "a copy would cost registers"};
}

std::optional<int> rows_for_list(const Spec& spec) {
  if (!spec.select) return std::nullopt;
  return spec.select->queries * item_heads(spec);
}

Pick keys_for_units(const Spec& spec, const Pick& most, int step) {
  if (!spec.select) return most;
  const int unit = spec.select->unit;
  if (is_indexed(spec)) {
    const int listed = round_up(spec.select->count * unit, step);
    return listed < most.value ? Pick{listed, "a list has no more"} : most;
  }
  const int keys = round_up(ceil_div(unit, ceil_div(unit, most.value)), step);
  return keys < most.value ? Pick{keys, "a step has the keys of one unit"} : most;
}

}  // namespace attnjit::detail
