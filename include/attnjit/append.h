// The arguments of `Dispatch::append`. docs/cache-writes.md has the details.
#pragma once

#include "attnjit/tensor.h"

namespace attnjit {

/// One layer's new tokens and its cache. Inputs, biases and norm weights have the spec's `append.input_dtype`.
/// In a padded batch, `[tokens, ...]` reads `[requests, max_q_len, ...]`.
struct AppendArgs {
  Tensor qkv{};  ///< `[tokens, heads + 2 * kv_heads, head_dim]`, instead of `q`, `k` and `v`.
  Tensor q{};    ///< Optional `[tokens, heads, head_dim]`. Changed in place unless `q_out` is given.
  Tensor k{};    ///< `[tokens, kv_heads, head_dim]`
  Tensor v{};    ///< `[tokens, kv_heads, v_head_dim]`. Not given with `shared_kv`.

  Tensor k_cache{};  ///< What attention takes as `k`.
  Tensor v_cache{};  ///< What attention takes as `v`.
  Tensor q_out{};    ///< Like `q`, in the spec's `dtype`. Optional if that is the dtype of `q`.
  Tensor k_out{};    ///< Optional, like `k`, and may be `k`: K as it is before it is quantised.

  /// Optional int32 or int64 `[tokens]`: `page * page_size + row`, or `row * max_len + index` in a linear cache.
  /// -1 skips the token. With slots, the batch may be empty.
  Tensor slots{};
  /// Optional int32 or int64 `[tokens]`, or `[3, tokens]` with `mrope_sections`. Default: where attention puts them.
  Tensor positions{};
  /// With `angles: table`: f32, f16 or bf16 `[positions, dim / 2, 2]`, cos then sin, with any strides.
  Tensor rope_table{};

  Tensor q_bias{};  ///< With `bias`, one or more of the three: like one token of `q`, `k` and `v`.
  Tensor k_bias{};
  Tensor v_bias{};
  Tensor q_norm{};  ///< With `qk_norm`: the weights, `[head_dim]`.
  Tensor k_norm{};

  Tensor q_scale{};  ///< As for attention: real value = stored value * scale.
  Tensor k_scale{};
  Tensor v_scale{};
  Tensor k_block_scales{};  ///< These three are written, and are shaped as for attention.
  Tensor v_block_scales{};
  Tensor k_tail{};

  Tensor rope_cos{};  ///< These two may stand for `rope_table`: each is `[positions, dim / 2]`, with the same strides.
  Tensor rope_sin{};
};

}  // namespace attnjit
