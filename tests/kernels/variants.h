// Specs that between them have every option.
#pragma once

#include <vector>

#include "kernels/check.h"

namespace attnjit::test {

struct Variant {
  enum Runs { always, when_slow } runs;  ///< The latter need a GPU, or ATTNJIT_TEST_SLOW.
  const char* name;
  const char* members;
  ProblemOptions options{};
  Families families = Families::both;
};

const std::vector<Variant>& variants();

}  // namespace attnjit::test
