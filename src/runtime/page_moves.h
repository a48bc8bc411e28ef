#pragma once

#include <vector>

#include "runtime/page_kernels.h"

namespace attnjit::detail {

/// Chains of moves. Those of one chain are made in order, and no chain writes a row that another touches.
struct Moves {
  std::vector<RowMove> moves;
  std::vector<int> starts;

  void begin_chain() { starts.push_back(static_cast<int>(moves.size())); }
};

}  // namespace attnjit::detail
