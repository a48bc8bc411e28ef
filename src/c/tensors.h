// Tensors, and the structs that are mostly made of them.
#pragma once

#include <array>

#include "attnjit/dispatch.h"
#include "c/calls.h"

namespace attnjit::c {

Tensor from_c(const attnjit_tensor& tensor);
attnjit_tensor to_c(const Tensor& tensor);

/// A tensor that a C struct and its C++ twin both have.
template <class C, class Cpp>
struct Twin {
  std::string_view name;
  attnjit_tensor C::*c;
  Tensor Cpp::*cpp;
};

/// Names the C++ twin of a C struct, and lists their tensors.
template <class C>
struct Twins;

#define ATTNJIT_TWIN(field) \
  Twin<C, Cpp> { #field, &C::field, &Cpp::field }

template <>
struct Twins<attnjit_batch> {
  using C = attnjit_batch;
  using Cpp = Batch;
  static constexpr std::array tensors{
      ATTNJIT_TWIN(q_indptr),    ATTNJIT_TWIN(q_lens),       ATTNJIT_TWIN(page_table),    ATTNJIT_TWIN(kv_lens),
      ATTNJIT_TWIN(page_indptr), ATTNJIT_TWIN(page_indices), ATTNJIT_TWIN(last_page_len), ATTNJIT_TWIN(v_page_table),
      ATTNJIT_TWIN(kv_indptr),   ATTNJIT_TWIN(cache_rows),   ATTNJIT_TWIN(live_requests), ATTNJIT_TWIN(q_positions),
      ATTNJIT_TWIN(key_ranges)};
};

template <>
struct Twins<attnjit_attention_args> {
  using C = attnjit_attention_args;
  using Cpp = AttentionArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(q),
                                      ATTNJIT_TWIN(k),
                                      ATTNJIT_TWIN(v),
                                      ATTNJIT_TWIN(out),
                                      ATTNJIT_TWIN(lse),
                                      ATTNJIT_TWIN(q_rope),
                                      ATTNJIT_TWIN(sinks),
                                      ATTNJIT_TWIN(alibi_slopes),
                                      ATTNJIT_TWIN(q_scale),
                                      ATTNJIT_TWIN(k_scale),
                                      ATTNJIT_TWIN(v_scale),
                                      ATTNJIT_TWIN(k_block_scales),
                                      ATTNJIT_TWIN(v_block_scales),
                                      ATTNJIT_TWIN(k_tail),
                                      ATTNJIT_TWIN(mask_bits),
                                      ATTNJIT_TWIN(mask_indptr),
                                      ATTNJIT_TWIN(bias),
                                      ATTNJIT_TWIN(selected),
                                      ATTNJIT_TWIN(selected_lens)};
};

template <>
struct Twins<attnjit_mask_args> {
  using C = attnjit_mask_args;
  using Cpp = MaskArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(mask_bits), ATTNJIT_TWIN(mask_indptr), ATTNJIT_TWIN(selected),
                                      ATTNJIT_TWIN(selected_lens)};
};

template <>
struct Twins<attnjit_append_args> {
  using C = attnjit_append_args;
  using Cpp = AppendArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(qkv),
                                      ATTNJIT_TWIN(q),
                                      ATTNJIT_TWIN(k),
                                      ATTNJIT_TWIN(v),
                                      ATTNJIT_TWIN(k_cache),
                                      ATTNJIT_TWIN(v_cache),
                                      ATTNJIT_TWIN(q_out),
                                      ATTNJIT_TWIN(k_out),
                                      ATTNJIT_TWIN(slots),
                                      ATTNJIT_TWIN(positions),
                                      ATTNJIT_TWIN(rope_table),
                                      ATTNJIT_TWIN(q_bias),
                                      ATTNJIT_TWIN(k_bias),
                                      ATTNJIT_TWIN(v_bias),
                                      ATTNJIT_TWIN(q_norm),
                                      ATTNJIT_TWIN(k_norm),
                                      ATTNJIT_TWIN(q_scale),
                                      ATTNJIT_TWIN(k_scale),
                                      ATTNJIT_TWIN(v_scale),
                                      ATTNJIT_TWIN(k_block_scales),
                                      ATTNJIT_TWIN(v_block_scales),
                                      ATTNJIT_TWIN(k_tail),
                                      ATTNJIT_TWIN(rope_cos),
                                      ATTNJIT_TWIN(rope_sin)};
};

template <>
struct Twins<attnjit_mla_append_args> {
  using C = attnjit_mla_append_args;
  using Cpp = MlaAppendArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(latent),         ATTNJIT_TWIN(k_rope),  ATTNJIT_TWIN(cache),
                                      ATTNJIT_TWIN(q_rope),         ATTNJIT_TWIN(q),       ATTNJIT_TWIN(q_out),
                                      ATTNJIT_TWIN(k_rope_out),     ATTNJIT_TWIN(slots),   ATTNJIT_TWIN(positions),
                                      ATTNJIT_TWIN(rope_table),     ATTNJIT_TWIN(q_scale), ATTNJIT_TWIN(k_scale),
                                      ATTNJIT_TWIN(k_block_scales), ATTNJIT_TWIN(k_tail),  ATTNJIT_TWIN(rope_cos),
                                      ATTNJIT_TWIN(rope_sin)};
};

template <>
struct Twins<attnjit_mla_gather_args> {
  using C = attnjit_mla_gather_args;
  using Cpp = MlaGatherArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(cache),  ATTNJIT_TWIN(out),     ATTNJIT_TWIN(offsets),
                                      ATTNJIT_TWIN(starts), ATTNJIT_TWIN(k_scale), ATTNJIT_TWIN(k_block_scales),
                                      ATTNJIT_TWIN(k_tail)};
};

template <>
struct Twins<attnjit_mla_tokens> {
  using C = attnjit_mla_tokens;
  using Cpp = MlaTokens;
  static constexpr std::array tensors{ATTNJIT_TWIN(k_nope), ATTNJIT_TWIN(k_rope), ATTNJIT_TWIN(v),
                                      ATTNJIT_TWIN(offsets)};
};

template <>
struct Twins<attnjit_mla_expand_args> {
  using C = attnjit_mla_expand_args;
  using Cpp = MlaExpandArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(k), ATTNJIT_TWIN(v)};
};

template <>
struct Twins<attnjit_select_args> {
  using C = attnjit_select_args;
  using Cpp = SelectArgs;
  static constexpr std::array tensors{
      ATTNJIT_TWIN(q),        ATTNJIT_TWIN(weights),       ATTNJIT_TWIN(k),        ATTNJIT_TWIN(k_block_scales),
      ATTNJIT_TWIN(selected), ATTNJIT_TWIN(selected_lens), ATTNJIT_TWIN(workspace)};
};

template <>
struct Twins<attnjit_partial> {
  using C = attnjit_partial;
  using Cpp = Partial;
  static constexpr std::array tensors{ATTNJIT_TWIN(out), ATTNJIT_TWIN(lse)};
};

template <>
struct Twins<attnjit_merge_args> {
  using C = attnjit_merge_args;
  using Cpp = MergeArgs;
  static constexpr std::array tensors{ATTNJIT_TWIN(out), ATTNJIT_TWIN(lse)};
};

#undef ATTNJIT_TWIN

/// The C++ twin with its tensors, and with defaults for its other fields. A refusal names the tensor, after `prefix`.
template <class C>
auto with_tensors(const C& given, std::string_view prefix = "") {
  typename Twins<C>::Cpp converted;
  for (const auto& twin : Twins<C>::tensors) {
    try {
      converted.*twin.cpp = from_c(given.*twin.c);
    } catch (const Error& error) {
      refuse("{}{}: {}", prefix, twin.name, error.what());
    }
  }
  return converted;
}

}  // namespace attnjit::c
