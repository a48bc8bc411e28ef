#include "runtime/attention_args.h"

#include <cstdint>
#include <limits>

#include "runtime/mask_args.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

void read_queries(const Spec& spec, const Batch& batch, const AttentionArgs& args, AttentionParams& params) {
  const Extent heads{"heads", spec.heads};
  const int v_dim = *spec.v_head_dim;
  if (!spec.shared_kv) check_absent("q_rope", args.q_rope, "the spec has no shared_kv");
  if (args.q_rope) {
    params.q = token_view("q", args.q, spec.dtype, batch, {heads, {"v_head_dim", v_dim}});
    params.q_tail = token_view("q_rope", args.q_rope, spec.dtype, batch,
                               {heads, {"head_dim - v_head_dim", spec.head_dim - v_dim}}, args.q);
  } else {
    params.q = params.q_tail = token_view("q", args.q, spec.dtype, batch, {heads, {"head_dim", spec.head_dim}});
    if (spec.shared_kv && params.q.data != nullptr) params.q_tail.data += v_dim * element_bytes(spec.dtype);
  }
  params.sizes.tokens = static_cast<int>(args.q.shape[args.q.rank - 3]);
  params.q_scale = scale_param("q_scale", args.q_scale, spec.dtype, spec, params.batch.requests);
  if (batch.q_positions) token_view("q_positions", batch.q_positions, DType::int32, batch, {}, args.q);
  if (spec.mask.range) token_view("key_ranges", batch.key_ranges, DType::int32, batch, {{"first and end", 2}}, args.q);
}

void read_outputs(const Spec& spec, const Batch& batch, const AttentionArgs& args, Outputs& outputs) {
  const Extent heads{"heads", spec.heads};
  outputs.out = token_view("out", args.out, *spec.out_dtype, batch, {heads, {"v_head_dim", *spec.v_head_dim}}, args.q);
  check_distinct("out", args.out);
  if (!args.lse) return;
  outputs.lse = token_view("lse", args.lse, DType::f32, batch, {heads}, args.q);
  check_distinct("lse", args.lse);
}

void read_caches(const Spec& spec, const Batch& batch, const AttentionArgs& args, AttentionParams& params) {
  const CacheViews k =
      cache_views(spec, batch, {Side::k, "k", args.k, args.k_scale, args.k_block_scales, args.k_tail}, Access::read);
  params.k = k.values;
  params.k_block_scales = k.block_scales;
  params.k_tail = k.tail;
  params.sizes.kv_rows = static_cast<int>(args.k.shape[args.k.rank - 3]);
  params.k_scale = scale_param("k_scale", args.k_scale, *spec.kv_dtype, spec, params.batch.requests);
  if (spec.shared_kv) {
    constexpr std::string_view why = "the spec has shared_kv, so V is part of k";
    check_absent("v", args.v, why);
    check_absent("v_scale", args.v_scale, why);
    check_absent("v_block_scales", args.v_block_scales, why);
    return;
  }
  const CacheViews v =
      cache_views(spec, batch, {Side::v, "v", args.v, args.v_scale, args.v_block_scales}, Access::read);
  params.v = v.values;
  params.v_block_scales = v.block_scales;
  params.v_scale = scale_param("v_scale", args.v_scale, *spec.kv_dtype, spec, params.batch.requests);
  if (!batch.v_page_table) check_same_keys("v", args.v, "k", args.k);
}

void read_score_arrays(const Spec& spec, const AttentionArgs& args, AttentionParams& params) {
  const Extent heads{"heads", spec.heads};
  if (spec.sinks) {
    params.sinks = array_of<float>("sinks", args.sinks, DType::f32, heads);
  } else {
    check_absent("sinks", args.sinks, "the spec has no sinks");
  }
  if (!has_alibi(spec)) check_absent("alibi_slopes", args.alibi_slopes, "the spec's position_encoding is not alibi");
  if (args.alibi_slopes) params.slopes = head_factors("alibi_slopes", args.alibi_slopes, params.batch.requests, heads);
}

BiasParams bias_params(const Spec& spec, int requests, const Tensor& bias) {
  if (!spec.bias) {
    check_absent("bias", bias, "the spec has no bias");
    return {};
  }
  check_tensor("bias", bias, *spec.bias,
               {or_one({"requests", requests}, bias, 0), or_one({"heads", spec.heads}, bias, 1), {"q"}, {"keys"}});
  const auto room = [&](int dim) {
    return bias.shape[dim] == 1 ? std::numeric_limits<int>::max() : static_cast<int>(bias.shape[dim]);
  };
  const View rows{static_cast<char*>(bias.data), byte_stride(bias, 0), byte_stride(bias, 2), byte_stride(bias, 1)};
  const bool aligned = (reinterpret_cast<std::intptr_t>(bias.data) | rows.outer | rows.row | rows.head) % 16 == 0;
  const int vector_keys = aligned && bias.strides[3] == 1 ? static_cast<int>(bias.shape[3] / 8 * 8) : 0;
  return {rows, byte_stride(bias, 3), room(2), room(3), vector_keys};
}

}  // namespace

AttentionParams attention_params(const Spec& spec, const Batch& batch, const AttentionArgs& args) {
  AttentionParams params{};
  params.batch = batch_params(spec, batch);
  read_queries(spec, batch, args, params);
  read_caches(spec, batch, args, params);
  read_outputs(spec, batch, args, params.outputs);
  read_score_arrays(spec, args, params);
  params.bias = bias_params(spec, params.batch.requests, args.bias);
  params.mask = mask_params(spec, batch, params.batch, args);
  return params;
}

}  // namespace attnjit::detail
