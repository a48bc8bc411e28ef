// PagedCache's kernels. They are the same for every spec and target.
#pragma once

#include <string>

#include "codegen/recipe.h"

namespace attnjit::detail {

constexpr int page_kernel_threads = 128;
/// The table entries that one block of `list_pages` writes.
constexpr int listed_per_block = 8 * page_kernel_threads;

Recipe list_pages_recipe();
Recipe move_rows_recipe();
std::string render_page_kernel(const Recipe& recipe);

}  // namespace attnjit::detail
