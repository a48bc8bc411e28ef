#pragma once

#include <map>
#include <string>
#include <vector>

#include "attnjit/plan.h"
#include "codegen/recipe.h"

namespace attnjit::detail {

struct PlanData {
  Spec spec;  ///< Resolved.
  Operation operation = Operation::attention;
  Arch arch = Arch::sm_90a;
  std::vector<Kernel> kernels;
  std::vector<LaunchRecord> launches;  ///< One for each kernel.
  bool arch_is_a_guess = false;        ///< No target was named and no GPU was known, so `load` may plan again.
};

/// Replaces choices of the planner, for tests and tuning: {"prefill.STAGES", 2}. An unknown name is refused.
using Tuning = std::map<std::string, int>;

/// A pure function of its arguments.
Plan make_plan(const Spec& spec, Operation operation, Arch arch, const Tuning& tuning = {});

/// Its two halves, for a resolved spec.
std::vector<Recipe> make_recipes(const Spec& spec, Operation operation, Arch arch, const Tuning& tuning = {});
Plan render_plan(const Spec& spec, Operation operation, Arch arch, const std::vector<Recipe>& recipes);

}  // namespace attnjit::detail
