// The tensors of each argument struct, for code that treats them all alike: the runtime, the tools and Python.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "attnjit/append.h"
#include "attnjit/attention.h"
#include "attnjit/indexer.h"
#include "attnjit/merge.h"
#include "attnjit/mla.h"

namespace attnjit::detail {

/// What a tensor holds, and so what may be converted to it.
enum class Content {
  indices,  ///< Integers: lengths, offsets, positions or page ids.
  rows,     ///< Rows of adjacent channels.
  cache,    ///< The same, for each key of a cache.
  scale,    ///< Positive f32. `x_scale` scales `x`.
  floats,   ///< Any other f32.
  bits,     ///< Plain bytes: a packed mask, or a workspace.
  bias,     ///< Floats of the spec's type, with any strides.
  lists,    ///< Integers with any strides.
};

enum class Access { read, write };

template <class Args>
struct TensorField {
  std::string_view name;
  Tensor Args::*member;
  Content content;
  Access access = Access::read;

  Tensor& of(Args& args) const { return args.*member; }
  const Tensor& of(const Args& args) const { return args.*member; }
};

template <class Args>
inline constexpr auto tensor_fields = nullptr;

template <>
inline constexpr auto tensor_fields<Batch> = std::to_array<TensorField<Batch>>({
    {"q_indptr", &Batch::q_indptr, Content::indices},
    {"q_lens", &Batch::q_lens, Content::indices},
    {"page_table", &Batch::page_table, Content::indices},
    {"kv_lens", &Batch::kv_lens, Content::indices},
    {"page_indptr", &Batch::page_indptr, Content::indices},
    {"page_indices", &Batch::page_indices, Content::indices},
    {"last_page_len", &Batch::last_page_len, Content::indices},
    {"v_page_table", &Batch::v_page_table, Content::indices},
    {"kv_indptr", &Batch::kv_indptr, Content::indices},
    {"cache_rows", &Batch::cache_rows, Content::indices},
    {"live_requests", &Batch::live_requests, Content::indices},
    {"q_positions", &Batch::q_positions, Content::lists},
    {"key_ranges", &Batch::key_ranges, Content::lists},
});

template <>
inline constexpr auto tensor_fields<AttentionArgs> = std::to_array<TensorField<AttentionArgs>>({
    {"q", &AttentionArgs::q, Content::rows},
    {"k", &AttentionArgs::k, Content::cache},
    {"v", &AttentionArgs::v, Content::cache},
    {"out", &AttentionArgs::out, Content::rows, Access::write},
    {"lse", &AttentionArgs::lse, Content::floats, Access::write},
    {"q_rope", &AttentionArgs::q_rope, Content::rows},
    {"sinks", &AttentionArgs::sinks, Content::floats},
    {"alibi_slopes", &AttentionArgs::alibi_slopes, Content::floats},
    {"q_scale", &AttentionArgs::q_scale, Content::scale},
    {"k_scale", &AttentionArgs::k_scale, Content::scale},
    {"v_scale", &AttentionArgs::v_scale, Content::scale},
    {"k_block_scales", &AttentionArgs::k_block_scales, Content::cache},
    {"v_block_scales", &AttentionArgs::v_block_scales, Content::cache},
    {"mask_bits", &AttentionArgs::mask_bits, Content::bits},
    {"mask_indptr", &AttentionArgs::mask_indptr, Content::indices},
    {"bias", &AttentionArgs::bias, Content::bias},
    {"selected", &AttentionArgs::selected, Content::lists},
    {"selected_lens", &AttentionArgs::selected_lens, Content::lists},
    {"k_tail", &AttentionArgs::k_tail, Content::cache},
});

template <>
inline constexpr auto tensor_fields<MaskArgs> = std::to_array<TensorField<MaskArgs>>({
    {"mask_bits", &MaskArgs::mask_bits, Content::bits},
    {"mask_indptr", &MaskArgs::mask_indptr, Content::indices},
    {"selected", &MaskArgs::selected, Content::lists},
    {"selected_lens", &MaskArgs::selected_lens, Content::lists},
});

template <>
inline constexpr auto tensor_fields<SelectArgs> = std::to_array<TensorField<SelectArgs>>({
    {"q", &SelectArgs::q, Content::rows},
    {"weights", &SelectArgs::weights, Content::floats},
    {"k", &SelectArgs::k, Content::cache},
    {"k_block_scales", &SelectArgs::k_block_scales, Content::cache},
    {"selected", &SelectArgs::selected, Content::lists, Access::write},
    {"selected_lens", &SelectArgs::selected_lens, Content::lists, Access::write},
    {"workspace", &SelectArgs::workspace, Content::bits, Access::write},
});

template <>
inline constexpr auto tensor_fields<MergeArgs> = std::to_array<TensorField<MergeArgs>>({
    {"out", &MergeArgs::out, Content::rows, Access::write},
    {"lse", &MergeArgs::lse, Content::floats, Access::write},
});

template <>
inline constexpr auto tensor_fields<AppendArgs> = std::to_array<TensorField<AppendArgs>>({
    {"qkv", &AppendArgs::qkv, Content::rows, Access::write},
    {"q", &AppendArgs::q, Content::rows, Access::write},
    {"k", &AppendArgs::k, Content::rows},
    {"v", &AppendArgs::v, Content::rows},
    {"k_cache", &AppendArgs::k_cache, Content::cache, Access::write},
    {"v_cache", &AppendArgs::v_cache, Content::cache, Access::write},
    {"q_out", &AppendArgs::q_out, Content::rows, Access::write},
    {"k_out", &AppendArgs::k_out, Content::rows, Access::write},
    {"slots", &AppendArgs::slots, Content::indices},
    {"positions", &AppendArgs::positions, Content::indices},
    {"rope_table", &AppendArgs::rope_table, Content::floats},
    {"q_bias", &AppendArgs::q_bias, Content::rows},
    {"k_bias", &AppendArgs::k_bias, Content::rows},
    {"v_bias", &AppendArgs::v_bias, Content::rows},
    {"q_norm", &AppendArgs::q_norm, Content::rows},
    {"k_norm", &AppendArgs::k_norm, Content::rows},
    {"q_scale", &AppendArgs::q_scale, Content::scale},
    {"k_scale", &AppendArgs::k_scale, Content::scale},
    {"v_scale", &AppendArgs::v_scale, Content::scale},
    {"k_block_scales", &AppendArgs::k_block_scales, Content::cache, Access::write},
    {"v_block_scales", &AppendArgs::v_block_scales, Content::cache, Access::write},
    {"k_tail", &AppendArgs::k_tail, Content::cache, Access::write},
    {"rope_cos", &AppendArgs::rope_cos, Content::floats},
    {"rope_sin", &AppendArgs::rope_sin, Content::floats},
});

template <>
inline constexpr auto tensor_fields<MlaAppendArgs> = std::to_array<TensorField<MlaAppendArgs>>({
    {"latent", &MlaAppendArgs::latent, Content::rows},
    {"k_rope", &MlaAppendArgs::k_rope, Content::rows},
    {"cache", &MlaAppendArgs::cache, Content::cache, Access::write},
    {"q_rope", &MlaAppendArgs::q_rope, Content::rows, Access::write},
    {"q", &MlaAppendArgs::q, Content::rows},
    {"q_out", &MlaAppendArgs::q_out, Content::rows, Access::write},
    {"k_rope_out", &MlaAppendArgs::k_rope_out, Content::rows, Access::write},
    {"slots", &MlaAppendArgs::slots, Content::indices},
    {"positions", &MlaAppendArgs::positions, Content::indices},
    {"rope_table", &MlaAppendArgs::rope_table, Content::floats},
    {"q_scale", &MlaAppendArgs::q_scale, Content::scale},
    {"k_scale", &MlaAppendArgs::k_scale, Content::scale},
    {"k_block_scales", &MlaAppendArgs::k_block_scales, Content::cache, Access::write},
    {"k_tail", &MlaAppendArgs::k_tail, Content::cache, Access::write},
    {"rope_cos", &MlaAppendArgs::rope_cos, Content::floats},
    {"rope_sin", &MlaAppendArgs::rope_sin, Content::floats},
});

template <>
inline constexpr auto tensor_fields<MlaGatherArgs> = std::to_array<TensorField<MlaGatherArgs>>({
    {"cache", &MlaGatherArgs::cache, Content::cache},
    {"out", &MlaGatherArgs::out, Content::rows, Access::write},
    {"offsets", &MlaGatherArgs::offsets, Content::indices},
    {"starts", &MlaGatherArgs::starts, Content::indices},
    {"k_scale", &MlaGatherArgs::k_scale, Content::scale},
    {"k_block_scales", &MlaGatherArgs::k_block_scales, Content::cache},
    {"k_tail", &MlaGatherArgs::k_tail, Content::cache},
});

template <>
inline constexpr auto tensor_fields<MlaTokens> = std::to_array<TensorField<MlaTokens>>({
    {"k_nope", &MlaTokens::k_nope, Content::rows},
    {"k_rope", &MlaTokens::k_rope, Content::rows},
    {"v", &MlaTokens::v, Content::rows},
    {"offsets", &MlaTokens::offsets, Content::indices},
});

template <>
inline constexpr auto tensor_fields<MlaExpandArgs> = std::to_array<TensorField<MlaExpandArgs>>({
    {"k", &MlaExpandArgs::k, Content::cache, Access::write},
    {"v", &MlaExpandArgs::v, Content::cache, Access::write},
});

/// Whether the table has each tensor of the struct once. It counts them by the struct's size, so other members that
/// come to a tensor's size or more must be given as `other_bytes`.
template <class Args>
constexpr bool lists_every_tensor(std::size_t other_bytes = 0) {
  constexpr auto& fields = tensor_fields<Args>;
  const auto is_unique = [](const TensorField<Args>& field) {
    return std::ranges::count(fields, field.member, &TensorField<Args>::member) == 1 &&
           std::ranges::count(fields, field.name, &TensorField<Args>::name) == 1;
  };
  return fields.size() == (sizeof(Args) - other_bytes) / sizeof(Tensor) && std::ranges::all_of(fields, is_unique);
}

static_assert(lists_every_tensor<Batch>());
static_assert(lists_every_tensor<AttentionArgs>());
static_assert(lists_every_tensor<MaskArgs>());
static_assert(lists_every_tensor<SelectArgs>());
static_assert(lists_every_tensor<MergeArgs>());
static_assert(lists_every_tensor<AppendArgs>());
static_assert(lists_every_tensor<MlaAppendArgs>());
static_assert(lists_every_tensor<MlaGatherArgs>());
static_assert(lists_every_tensor<MlaTokens>());
static_assert(lists_every_tensor<MlaExpandArgs>(2 * sizeof(MlaTokens)));

template <class Args>
bool has_any_tensor(const Args& args) {
  return std::ranges::any_of(tensor_fields<Args>, [&](const auto& field) { return static_cast<bool>(field.of(args)); });
}

}  // namespace attnjit::detail
