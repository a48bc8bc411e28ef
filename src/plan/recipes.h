// The planning of each operation: a resolved spec and a target in, one recipe for each kernel out.
#pragma once

#include <vector>

#include "codegen/recipe.h"
#include "plan/target.h"
#include "plan/tuner.h"

namespace attnjit::detail {

std::vector<Recipe> attention_recipes(const Spec& spec, const Target& target, Tuner& tuner);
std::vector<Recipe> select_recipes(const Spec& spec, const Target& target, Tuner& tuner);
Recipe check_recipe(const Spec& spec);

Recipe merge_recipe(const Spec& spec, Tuner& tuner);
Recipe append_recipe(const Spec& spec, Tuner& tuner);
Recipe mla_append_recipe(const Spec& spec, Tuner& tuner);
Recipe mla_gather_recipe(const Spec& spec, Tuner& tuner);
Recipe mla_expand_recipe(const Spec& spec, Tuner& tuner);

}  // namespace attnjit::detail
