// PagedCache has no Planner, and must work where there is no NVRTC. So the library holds its kernels as PTX, which the
// driver compiles. tests/cache/page_kernels_test.cpp keeps that PTX equal to the templates.
#pragma once

#include <memory>
#include <string_view>

#include "codegen/recipe.h"
#include "runtime/device.h"

namespace attnjit::detail {

#include "cache/page_params.cuh"

struct PageKernel {
  Recipe recipe;
  std::string_view ptx;

  /// Null if the driver's PTX compiler is missing or switched off.
  std::unique_ptr<Function> load(Device& device) const;
};

PageKernel list_pages_kernel();
PageKernel move_rows_kernel();

}  // namespace attnjit::detail
