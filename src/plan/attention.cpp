#include "plan/recipes.h"
#include "support/fail.h"

namespace attnjit::detail {

std::vector<Recipe> attention_recipes(const Spec& /*spec*/, const Target& /*target*/, Tuner& /*tuner*/) {
  fail(ErrorCode::unsupported, "operation attention is not built");
}

}  // namespace attnjit::detail
