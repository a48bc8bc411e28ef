#include "plan/make_plan.h"

#include "codegen/render.h"
#include "plan/recipes.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

std::vector<Recipe> operation_recipes(const Spec& spec, Operation operation, const Target& target, Tuner& tuner) {
  switch (operation) {
    case Operation::attention:
      return attention_recipes(spec, target, tuner);
    case Operation::merge:
      return {merge_recipe(spec, tuner)};
    case Operation::append:
      return {append_recipe(spec, tuner)};
    case Operation::mla_append:
      return {mla_append_recipe(spec, tuner)};
    case Operation::mla_gather:
      return {mla_gather_recipe(spec, tuner)};
    case Operation::mla_expand:
      return {mla_expand_recipe(spec, tuner)};
    case Operation::check:
      return {check_recipe(spec)};
    case Operation::select:
      return select_recipes(spec, target, tuner);
  }
  refuse("operation is {}; accepted: a value of attnjit::Operation", static_cast<int>(operation));
}

Kernel describe_kernel(const Recipe& recipe, const Spec& spec, Arch arch) {
  Kernel kernel{recipe.launch.name,         recipe.purpose,
                render(recipe, spec, arch), recipe.launch.threads,
                recipe.launch.shared_bytes, {}};
  for (const Constant& choice : recipe.choices) kernel.choices.push_back({choice.name, choice.value, choice.reason});
  return kernel;
}

}  // namespace

std::vector<Recipe> make_recipes(const Spec& spec, Operation operation, Arch arch, const Tuning& tuning) {
  const Target& target = target_of(arch);
  Tuner tuner(tuning);
  std::vector<Recipe> recipes = operation_recipes(spec, operation, target, tuner);
  tuner.refuse_unknown_names();
  for (Recipe& recipe : recipes) {
    recipe.facts.push_back(Constant::flag("DEPENDENT_LAUNCH", target.dependent_launch()));
    recipe.facts.push_back(Constant::flag("FP8_CONVERSIONS", target.fp8_conversions()));
  }
  return recipes;
}

Plan render_plan(const Spec& spec, Operation operation, Arch arch, const std::vector<Recipe>& recipes) {
  auto data = std::make_shared<PlanData>();
  data->spec = spec;
  data->operation = operation;
  data->arch = arch;
  for (const Recipe& recipe : recipes) {
    data->kernels.push_back(describe_kernel(recipe, spec, arch));
    data->launches.push_back(recipe.launch);
  }
  return Plan(std::move(data));
}

Plan make_plan(const Spec& spec, Operation operation, Arch arch, const Tuning& tuning) {
  const Spec resolved = spec.resolved();
  return render_plan(resolved, operation, arch, make_recipes(resolved, operation, arch, tuning));
}

}  // namespace attnjit::detail
