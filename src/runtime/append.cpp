// The launch of `append`, and its check.
#include "attnjit/dispatch.h"
#include "runtime/debug/host_checks.h"
#include "runtime/token_write.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {
namespace {

struct Inputs {
  Tensor q, k, v;
};

Inputs unpack(const Spec& spec, const Batch& batch, const AppendArgs& args) {
  if (!args.qkv) return {args.q, args.k, args.v};
  constexpr std::string_view why = "so was qkv; give either it or the separate tensors";
  check_absent("q", args.q, why);
  check_absent("k", args.k, why);
  check_absent("v", args.v, why);
  if (spec.shared_kv || spec.head_dim != *spec.v_head_dim) {
    refuse(
        "qkv was given, but the spec's V is not shaped like its K; give the tensors separately, as views if need be");
  }
  const int k_from = spec.heads;
  const int v_from = k_from + *spec.kv_heads;
  const int end = v_from + *spec.kv_heads;
  token_view("qkv", args.qkv, *spec.append.input_dtype, batch,
             {{"heads + 2 * kv_heads", end}, {"head_dim", spec.head_dim}});
  const int dim = args.qkv.rank - 2;
  return {args.qkv.slice(dim, 0, k_from), args.qkv.slice(dim, k_from, v_from), args.qkv.slice(dim, v_from, end)};
}

View bias_view(const Spec& spec, std::string_view name, const Tensor& bias, Extent heads, Extent channels) {
  if (!spec.append.bias) check_absent(name, bias, "append.bias is false");
  if (!bias) return {};
  check_tensor(name, bias, *spec.append.input_dtype, {heads, channels});
  check_rows(name, bias, 16);
  return {static_cast<char*>(bias.data), 0, 0, bias.strides[0] * element_bytes(bias.dtype)};
}

const char* norm_weights(const Spec& spec, std::string_view name, const Tensor& weights) {
  if (!spec.append.qk_norm) {
    check_absent(name, weights, "the spec has no append.qk_norm");
    return nullptr;
  }
  check_tensor(name, weights, *spec.append.input_dtype, {{"head_dim", spec.head_dim}});
  check_rows(name, weights, 16);
  return static_cast<const char*>(weights.data);
}

PartParams query_part(const Spec& spec, const TokenWrite& write, const Tensor& q, const AppendArgs& args) {
  PartParams part{};
  if (!q) {
    constexpr std::string_view why = "q was not";
    check_absent("q_out", args.q_out, why);
    check_absent("q_bias", args.q_bias, why);
    check_absent("q_norm", args.q_norm, why);
    check_absent("q_scale", args.q_scale, why);
    return part;
  }
  write.check_queries("q");
  const Extent heads{"heads", spec.heads};
  const Extent channels{"head_dim", spec.head_dim};
  part.in = write.input("q", q, heads, channels);
  part.bias = bias_view(spec, "q_bias", args.q_bias, heads, channels);
  part.norm = norm_weights(spec, "q_norm", args.q_norm);
  part.scale = write.scale("q_scale", args.q_scale, spec.dtype);
  if (!args.q_out) write.check_in_place("q", q);
  part.out = args.q_out ? write.output("q_out", args.q_out, spec.dtype, heads, channels) : part.in;
  if (args.q_out || args.q_bias || args.q_norm || rotates_on_write(spec)) part.warps = write.warps(spec.heads);
  return part;
}

AppendParams append_params(const Program& program, const Batch& batch, const AppendArgs& args) {
  program.require(Operation::append);
  const Spec& spec = program.spec;
  const DType input = *spec.append.input_dtype;
  const Extent kv_heads{"kv_heads", *spec.kv_heads};
  const Extent k_channels{"head_dim", spec.head_dim};
  const Extent v_channels{"v_head_dim", *spec.v_head_dim};
  const auto [q, k, v] = unpack(spec, batch, args);
  if (spec.append.bias && !(args.q_bias || args.k_bias || args.v_bias)) {
    refuse("append.bias is set, but there is no bias; give one or more of q_bias, k_bias and v_bias");
  }

  AppendParams params{};
  params.k.in = token_view("k", k, input, batch, {kv_heads, k_channels});
  const TokenWrite write(program, batch, k);
  params.tokens = write.tokens(args.slots, args.positions, {args.rope_table, args.rope_cos, args.rope_sin});
  params.q = query_part(spec, write, q, args);

  params.k.warps = write.warps(kv_heads.size);
  params.k.bias = bias_view(spec, "k_bias", args.k_bias, kv_heads, k_channels);
  params.k.norm = norm_weights(spec, "k_norm", args.k_norm);
  params.k.scale = write.scale("k_scale", args.k_scale, *spec.kv_dtype);
  if (args.k_out) params.k.out = write.output("k_out", args.k_out, input, kv_heads, k_channels);
  params.k.cache =
      cache_params(spec, batch, {Side::k, "k_cache", args.k_cache, args.k_scale, args.k_block_scales, args.k_tail},
                   params.tokens.batch.k_table, Access::write);

  if (spec.shared_kv) {
    constexpr std::string_view why = "the spec has shared_kv";
    check_absent("v", v, why);
    check_absent("v_cache", args.v_cache, why);
    check_absent("v_bias", args.v_bias, why);
    check_absent("v_scale", args.v_scale, why);
    check_absent("v_block_scales", args.v_block_scales, why);
  } else {
    params.v.warps = params.k.warps;
    params.v.in = write.input("v", v, kv_heads, v_channels);
    params.v.bias = bias_view(spec, "v_bias", args.v_bias, kv_heads, v_channels);
    params.v.scale = write.scale("v_scale", args.v_scale, *spec.kv_dtype);
    params.v.cache = cache_params(spec, batch, {Side::v, "v_cache", args.v_cache, args.v_scale, args.v_block_scales},
                                  params.tokens.batch.v_table, Access::write);
    if (args.slots && params.v.cache.rows != params.k.cache.rows) {
      refuse("v_cache has max_len {}; accepted with slots: that of k_cache, {}", params.v.cache.rows,
             params.k.cache.rows);
    }
  }
  return params;
}

}  // namespace
}  // namespace detail

void Dispatch::append(const Batch& batch, const AppendArgs& args, Stream stream) const {
  using namespace detail;
  const AppendParams params = append_params(*program_, batch, args);
  if (program_->debug.check) run_asked_check(*program_, stream, [&] { check_append(batch, args, stream); });
  launch_warps(*program_, params.k.warps + params.v.warps + params.q.warps, &params, sizeof params, stream);
}

void Dispatch::check_append(const Batch& batch, const AppendArgs& args, Stream stream) const {
  using namespace detail;
  append_params(*program_, batch, args);
  check_token_write(*program_, batch, args.qkv ? args.qkv : args.k, args.slots, {args.k_cache, args.v_cache}, stream);
}

}  // namespace attnjit
