// What the attention kernels have in common. Each of the two families plans a prefill and a decode kernel from one
// template, and either can leave decode to the streaming kernel.
#pragma once

#include <string>
#include <utility>

#include "codegen/recipe.h"
#include "plan/target.h"
#include "plan/tuner.h"
#include "spec/storage.h"

namespace attnjit::detail {

enum class Phase {
  prefill,
  decode,
  prefill_copied,  ///< Prefill over keys that `copy` has prepared in the workspace.
};

constexpr int mailbox_bytes = 224;  ///< Of a `Mailbox` with two items.

inline const char* kernel_name(Phase phase) {
  return phase == Phase::decode ? "decode" : phase == Phase::prefill ? "prefill" : "prefill_copied";
}

Recipe plan_hopper(const Spec& spec, Phase phase, const Target& target, Tuner& tuner);
Recipe plan_portable(const Spec& spec, Phase phase, const Target& target, Tuner& tuner);

bool can_stream(const Spec& spec);
Recipe plan_streaming(const Spec& spec, const Target& target, Tuner& tuner);

/// The types that the tensor cores get.
struct Operands {
  DType scores;  ///< Of Q and K.
  DType values;  ///< Of the weights and V.
};

Operands wide_operands(const Spec& spec);

/// The size of an operand tile in shared memory: whole panels of 128 bytes.
int tile_bytes(int rows, int channels, DType dtype);

/// The bytes of a staging slot that belong to a team of 8 loading threads, or 0 for a cache that is not quantised.
int team_slot_bytes(const Spec& spec, int team_keys);

/// That of K or of V, whichever has more channels.
Storage widest_storage(const Spec& spec);

/// The keys that a block asks the L2 cache for while the previous kernel ends.
Constant prefetch_choice(const Spec& spec, Phase phase, const Target& target, int blocks_per_sm, Tuner& tuner);

/// Whether a kernel writes the rows that see no key without taking a step for them.
Constant empty_items_choice(const Spec& spec, Phase phase, const Target& target);

/// A recipe with all that does not depend on the family.
Recipe attention_recipe(const Spec& spec, Phase phase, const Operands& operands);

inline Constant choice(std::string name, const Pick& pick) {
  return Constant::integer(std::move(name), pick.value, pick.reason);
}

inline Constant flag_choice(std::string name, const Pick& pick) {
  return Constant::flag(std::move(name), pick.value != 0, pick.reason);
}

}  // namespace attnjit::detail
