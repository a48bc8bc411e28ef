// The arguments of `Dispatch::merge`. docs/merge.md has the details.
#pragma once

#include <vector>

#include "attnjit/tensor.h"

namespace attnjit {

/// What attention wrote for one set of keys.
struct Partial {
  Tensor out{};  ///< `[tokens, heads, v_head_dim]` or `[requests, max_q_len, heads, v_head_dim]`, in `out_dtype`.
  Tensor lse{};  ///< f32, like `out` without its last dimension. Where it is -inf, `out` may hold anything.
};

struct MergeArgs {
  static constexpr int max_parts = 16;

  std::vector<Partial> parts{};  ///< For the same queries, and keys that do not overlap.
  Tensor out{};                  ///< Shaped like a part's, and may be one of them.
  Tensor lse{};                  ///< Optional, and may be a part's.
};

}  // namespace attnjit
