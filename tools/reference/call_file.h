// A tensor file with all that ATTNJIT_DUMP adds to the inputs: the call's capacity, and the result that it gave.
#pragma once

#include <filesystem>
#include <optional>

#include "reference/compare.h"
#include "reference/generate.h"
#include "reference/problem.h"

namespace attnjit::reference {

struct Call {
  Problem problem;
  std::optional<Result> dumped{};
};

/// A file of inputs alone gets the capacity that its batch needs.
Call read_call(const Spec& spec, const std::filesystem::path& path, CacheLayout layout);

}  // namespace attnjit::reference
