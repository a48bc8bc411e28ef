// The arguments of the MLA cache operations. docs/cache-writes.md has the details.
#pragma once

#include "attnjit/tensor.h"

namespace attnjit {

/// For a `shared_kv` spec with one KV head. Its rope part is `head_dim - v_head_dim` wide. Inputs have the spec's
/// `append.input_dtype`, and fields that `AppendArgs` also has mean the same.
struct MlaAppendArgs {
  Tensor latent{};  ///< `[tokens, v_head_dim]`
  Tensor k_rope{};  ///< `[tokens, rope part]`
  Tensor cache{};   ///< What attention takes as `k`.

  Tensor q_rope{};      ///< Optional `[tokens, heads, rope part]`. Rotated in place unless `q_out` is given.
  Tensor q{};           ///< With `q_out`: `[tokens, heads, v_head_dim]`, the channels before `q_rope`.
  Tensor q_out{};       ///< Optional `[tokens, heads, head_dim]` in the spec's `dtype`: `q` and `q_rope` joined.
  Tensor k_rope_out{};  ///< Optional, like `k_rope`, and may be `k_rope`: its rotated values.

  Tensor slots{};
  Tensor positions{};
  Tensor rope_table{};

  Tensor q_scale{};
  Tensor k_scale{};
  Tensor k_block_scales{};
  Tensor k_tail{};

  Tensor rope_cos{};
  Tensor rope_sin{};
};

/// For the same spec as `MlaAppendArgs`.
struct MlaGatherArgs {
  Tensor cache{};
  Tensor out{};      ///< `[tokens, head_dim]` in the spec's `append.input_dtype`.
  Tensor offsets{};  ///< int32 or int64 `[requests + 1]`: the rows of `out` that each request fills.
  Tensor starts{};   ///< Optional int32 or int64 `[requests]`: the first cached token to copy. Default: 0.

  Tensor k_scale{};
  Tensor k_block_scales{};
  Tensor k_tail{};
};

/// Up-projected tokens, in the spec's `dtype`.
struct MlaTokens {
  Tensor k_nope{};   ///< `[tokens, heads, head_dim - rope part]`
  Tensor k_rope{};   ///< `[tokens, rope part]`, which all heads share.
  Tensor v{};        ///< `[tokens, heads, v_head_dim]`
  Tensor offsets{};  ///< int32 or int64 `[requests + 1]`: each request's tokens.
};

/// For the spec of the prefill attention that will read the result, such as 192 with 128.
struct MlaExpandArgs {
  MlaTokens cached{};  ///< Each request's first keys. One of the two sets may be left out.
  MlaTokens fresh{};   ///< The keys after them.
  Tensor k{};          ///< Written: what attention takes as `k`.
  Tensor v{};          ///< Written: what attention takes as `v`.
};

}  // namespace attnjit
