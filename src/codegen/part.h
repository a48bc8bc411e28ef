#pragma once

#include <string>
#include <vector>

#include "codegen/recipe.h"

namespace attnjit::detail {

using Lines = std::vector<std::string>;

/// One template, or one group of constants, on its way into a kernel's source.
struct Part {
  std::string path;
  std::string about{};  ///< The text of the comment that it opens with.
  Lines code{};
  bool verbatim = false;  ///< Nothing is taken out of it.
};

/// The recipe's constants, its entry template and all that this includes, by chapter and each file after those it
/// needs.
/// `#include NAME` takes the file that the recipe names so, and KERNEL_NAME becomes the kernel's name.
std::vector<Part> collect_parts(const Recipe& recipe);

}  // namespace attnjit::detail
