#include "plan/pages.h"

#include "codegen/render.h"

namespace attnjit::detail {

Recipe list_pages_recipe() {
  return {.launch = {.name = "list_pages", .threads = page_kernel_threads},
          .purpose = "writes the page table of a step",
          .summary = "The table lists each request's page ids in turn, with -1 for those that its window has passed.",
          .entry = "cache/list_pages.cu",
          .choices = {Constant::integer("THREADS", page_kernel_threads),
                      Constant::integer("BLOCK_ENTRIES", listed_per_block)}};
}

Recipe move_rows_recipe() {
  return {.launch = {.name = "move_rows", .threads = page_kernel_threads},
          .purpose = "moves tokens or whole pages within a cache",
          .summary = "Each move copies one row of a page to another place, in every tensor.",
          .entry = "cache/move_rows.cu",
          .choices = {Constant::integer("THREADS", page_kernel_threads)}};
}

std::string render_page_kernel(const Recipe& recipe) {
  const Spec any{.heads = 1, .head_dim = 8};
  return render(recipe, any, Arch::sm_80);
}

}  // namespace attnjit::detail
