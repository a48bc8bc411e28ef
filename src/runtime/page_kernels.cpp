#include "runtime/page_kernels.h"

#include "attnjit/error.h"
#include "jit/builder.h"
#include "plan/pages.h"

namespace attnjit::detail {

std::unique_ptr<Function> PageKernel::load(Device& device) const {
  if (const std::shared_ptr<const Compiler> compiler = device.compiler()) {
    const Job job{compiler, recipe.launch.name, render_page_kernel(recipe)};
    return device.load(recipe.launch, Builder(DiskCache({}, {}), {}, 1).build({&job, 1})[0].binary.code);
  }
  try {
    return device.load(recipe.launch, std::string(ptx));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::no_compiler) throw;
    return nullptr;
  }
}

PageKernel list_pages_kernel() {
  constexpr std::string_view ptx =
#include "runtime/ptx/list_pages.inc"
      ;
  return {list_pages_recipe(), ptx};
}

PageKernel move_rows_kernel() {
  constexpr std::string_view ptx =
#include "runtime/ptx/move_rows.inc"
      ;
  return {move_rows_recipe(), ptx};
}

}  // namespace attnjit::detail
