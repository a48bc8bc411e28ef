#pragma once

#include "codegen/recipe.h"

namespace attnjit::detail {

struct WgmmaShape {
  DType dtype;
  int columns;
  bool a_in_registers;

  bool operator==(const WgmmaShape&) const = default;
};

/// ptx/wgmma_shapes.cuh: the instruction spells out every accumulator register, so each shape needs its own wrapper.
SourceFile wgmma_shapes(const WgmmaShape& scores, const WgmmaShape& values);

}  // namespace attnjit::detail
