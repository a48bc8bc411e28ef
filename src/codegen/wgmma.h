#pragma once

#include <vector>

#include "codegen/recipe.h"

namespace attnjit::detail {

struct WgmmaShape {
  DType dtype;
  int columns;
  bool a_in_registers;
  bool b_transposed;
};

/// ptx/wgmma_shapes.cuh: the instruction spells out every accumulator register, so each shape needs its own wrapper.
GeneratedFile wgmma_shapes(const std::vector<WgmmaShape>& shapes);

}  // namespace attnjit::detail
