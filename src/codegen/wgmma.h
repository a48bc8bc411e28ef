#pragma once

#include "codegen/recipe.h"

namespace attnjit::detail {

struct WgmmaShape {
  DType dtype;
  int columns;
  bool a_in_registers;
  bool b_transposed;

  bool operator==(const WgmmaShape&) const = default;
};

/// ptx/wgmma_shapes.cuh: the instruction spells out every accumulator register, so each shape needs its own wrapper.
GeneratedFile wgmma_shapes(const WgmmaShape& scores, const WgmmaShape& values);

}  // namespace attnjit::detail
