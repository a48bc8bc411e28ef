// The arguments of `Dispatch::schedule` and `Dispatch::run`. Index tensors are int32, and all are in device memory.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "attnjit/tensor.h"

namespace attnjit {

/// The largest batch that a workspace and a captured graph must serve.
struct Capacity {
  int requests = 0;
  int query_tokens = 0;
  std::optional<int> max_q_len{};  ///< Kernels that only longer queries need are not launched.
  std::optional<int> max_sms{};    ///< Leaves the other multiprocessors to other kernels.
  std::optional<int> splits{};     ///< Cuts each query's keys into this many parts, as far as they and the room allow.
  /// Room for a copy of this many keys, summed over the requests with many queries. Prefill that must widen, rotate or
  /// transpose its keys then does so once, and not for each tile of queries. A batch with more keys runs without it.
  std::optional<int> prefill_keys{};
};

/// Device memory for the work list and for partial results. It needs no initial value. Align it to 256 bytes.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// Where each request's queries and keys are. Give one query form and one key form.
struct Batch {
  // Queries.
  Tensor q_indptr{};  ///< Ragged: `[requests + 1]` token offsets, which need not start at 0.
  Tensor q_lens{};    ///< Padded: `[requests]`. Beside `q_indptr`: how many of each request's tokens are used.

  // Keys in a paged cache: `page_table` with `kv_lens`, or the three CSR tensors.
  Tensor page_table{};     ///< `[requests, max_pages]`
  Tensor kv_lens{};        ///< `[requests]`, counting this step's tokens.
  Tensor page_indptr{};    ///< `[requests + 1]`
  Tensor page_indices{};   ///< `[pages]`
  Tensor last_page_len{};  ///< `[requests]`
  Tensor v_page_table{};   ///< Optional: V's own page ids, shaped and strided like `page_table` or `page_indices`.

  // Keys with `page_size` 0: `kv_indptr`, or `kv_lens` for a linear cache. With both, `kv_lens` says how many of each
  // request's rows are used.
  Tensor kv_indptr{};   ///< `[requests + 1]`
  Tensor cache_rows{};  ///< Optional `[requests]`: each request's row of a linear cache. Default: its own index.

  Tensor live_requests{};  ///< Optional `[1]`: requests from this index on are not read.
  Tensor q_positions{};    ///< Optional `[tokens]`, or `[requests, max_q_len]` when padded: positions of tree drafts.
  Tensor key_ranges{};     ///< With `mask.range`: like `q_positions`, with a last dimension for `first` and `end`.
};

struct NamedTensor {
  std::string name{};
  Tensor tensor{};
};

struct NamedScalar {
  std::string name{};
  double value = 0;
};

/// One layer's tensors. Any strides will do if channels are adjacent and rows start on 16-byte boundaries.
struct AttentionArgs {
  Tensor q{};  ///< `[tokens, heads, head_dim]`, or `[requests, max_q_len, heads, head_dim]` when padded.
  /// Paged: `[pages, page_size, kv_heads, head_dim]`. Contiguous: `[kv_tokens, kv_heads, head_dim]`.
  /// Linear: `[rows, max_len, kv_heads, head_dim]`. An nvfp4 cache is uint8 with half as many channels.
  Tensor k{};
  Tensor v{};    ///< Like `k`, with `v_head_dim`. Not given with `shared_kv`.
  Tensor out{};  ///< Like `q`, with `v_head_dim`.
  Tensor lse{};  ///< Optional f32, like `q` without its last dimension.

  Tensor q_rope{};  ///< Optional with `shared_kv`: Q's channels from `v_head_dim` on. `q` then holds the first ones.
  Tensor sinks{};   ///< f32 `[heads]`, when the spec has sinks.
  Tensor alibi_slopes{};  ///< Optional f32 `[heads]` or `[requests, heads]`.

  /// Optional positive f32 `[1]`, `[kv_heads]` or `[requests, kv_heads]`: real value = stored value * scale.
  Tensor q_scale{};
  Tensor k_scale{};
  Tensor v_scale{};
  /// Like `k`, with a channel for each scale: fp8_e4m3 for nvfp4, and f32 or uint8 with `kv_scales`.
  Tensor k_block_scales{};
  Tensor v_block_scales{};

  Tensor mask_bits{};    ///< Custom mask: uint8, low bit first, 1 is visible.
  Tensor mask_indptr{};  ///< `[requests + 1]`: each request's first byte in `mask_bits`.

  std::vector<NamedTensor> tensors{};  ///< The arrays that the spec's `tensors` names.

  bool zero_padding = true;  ///< Rows that belong to no request get `out` 0 and `lse` -inf.

  Tensor bias{};  ///< `[requests, heads, q, keys]`, with any strides. A dimension of size 1 is broadcast.

  /// With `select`: `[tokens, lists, count]`, or `[requests, query blocks, lists, count]` if the batch is padded or
  /// queries share a list. Any strides will do.
  Tensor selected{};
  Tensor selected_lens{};  ///< Optional, like `selected` without its last dimension.

  std::vector<NamedScalar> scalars{};  ///< The numbers that the spec's `scalars` names.

  Tensor k_tail{};  ///< With `kv_scales.tail`: bf16, like `k`, which then lacks these last channels.
};

/// The part of `AttentionArgs` that hides keys, for `Dispatch::survey`. Of the hooks' inputs it needs those of
/// `mask_mod`.
struct MaskArgs {
  Tensor mask_bits{};
  Tensor mask_indptr{};
  Tensor selected{};
  Tensor selected_lens{};
  std::vector<NamedTensor> tensors{};
  std::vector<NamedScalar> scalars{};
};

}  // namespace attnjit
