// The arguments of `Dispatch::select`. docs/sparse.md has the details.
#pragma once

#include "attnjit/tensor.h"

namespace attnjit {

/// One layer's index queries and index cache, and the lists to write. `heads` and `head_dim` are the indexer's.
/// In a padded batch, `[tokens, ...]` reads `[requests, max_q_len, ...]`.
struct SelectArgs {
  Tensor q{};        ///< `[tokens, heads, head_dim]` in the indexer's dtype.
  Tensor weights{};  ///< For `relu_sum`, optional f32 `[tokens, heads]`. Default: 1.

  Tensor k{};               ///< The index cache: what attention would take as `k` for `Spec::index_cache`.
  Tensor k_block_scales{};  ///< For fp8: f32, like `k` with one channel.

  Tensor selected{};       ///< Written: int32 `[tokens, lists, count]`, in rising order and then -1.
  Tensor selected_lens{};  ///< Written, if it is given: int32 `[tokens, lists]`.

  Tensor workspace{};  ///< uint8 `[bytes]`, with no initial value. `Dispatch::select_workspace_bytes` gives a size.
};

}  // namespace attnjit
