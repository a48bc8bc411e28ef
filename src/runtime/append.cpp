// The launches of `append` and `mla_append`.
#include <array>

#include "attnjit/dispatch.h"
#include "runtime/cache_params.h"
#include "spec/limits.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {
namespace {

/// What the two writes have in common. `like` is a checked input, whose leading sizes all per-token tensors share.
class Write {
 public:
  Write(const Program& program, const Batch& batch, const Tensor& like)
      : program_(program), spec_(program.spec), batch_(batch), like_(like), token_dims_(batch.q_lens ? 2 : 1) {
    const std::int64_t rows = like.shape[0] * (batch.q_lens ? like.shape[1] : 1);
    if (rows > limits::query_tokens)
      refuse("the inputs have {} tokens; accepted: up to {}", rows, limits::query_tokens);
    const bool no_requests = batch.q_indptr.rank == 1 && batch.q_indptr.shape[0] == 1;
    rows_ = no_requests ? 0 : rows;
  }

  NewTokens tokens(const Tensor& slots, const Tensor& positions, const Tensor& rope_table) const {
    NewTokens tokens{};
    if (batch_.q_lens) {
      tokens.batch = batch_params(spec_, batch_);
      tokens.max_q_len = static_cast<int>(like_.shape[1]);
    } else if (has_any_tensor(batch_)) {
      tokens.batch = key_params(spec_, batch_, "q_indptr", batch_.q_indptr);
      tokens.offsets = index_array("q_indptr", batch_.q_indptr, {"requests + 1"});
    } else if (!slots) {
      refuse("the batch is empty and slots is missing; give one of them, to say where the tokens go");
    }
    if (slots) {
      check_absent("v_page_table", batch_.v_page_table, "so was slots, which puts K and V in the same page");
      tokens.slots = indices("slots", slots, false);
    }
    add_positions(tokens, positions);
    add_table(tokens, rope_table);
    return tokens;
  }

  /// The warps for that many heads of every token.
  int warps(std::int64_t heads) const { return warp_count(rows_ * ceil_div(heads, warp_rows(program_))); }

  View input(std::string_view name, const Tensor& tensor, Extent heads, Extent channels) const {
    return token_view(name, tensor, *spec_.append.input_dtype, batch_, {heads, channels}, like_);
  }

  View output(std::string_view name, const Tensor& tensor, DType dtype, Extent heads, Extent channels) const {
    const View view = token_view(name, tensor, dtype, batch_, {heads, channels}, like_);
    check_distinct(name, tensor);
    return view;
  }

  /// Q can be changed where it is only if it keeps its dtype.
  void check_in_place(std::string_view name, const Tensor& q) const {
    if (q.dtype != spec_.dtype) {
      refuse("q_out is missing; {} is {} and the spec's dtype is {}, so it cannot be written in place", name,
             attnjit::name(q.dtype), attnjit::name(spec_.dtype));
    }
    check_distinct(name, q);
  }

 private:
  /// One index for each token, or three.
  View indices(std::string_view name, const Tensor& tensor, bool three) const {
    std::array<Extent, 3> shape{};
    std::size_t rank = 0;
    if (three) shape[rank++] = {"axes", 3};
    if (batch_.q_lens) shape[rank++] = {"requests", like_.shape[0]};
    shape[rank++] = {batch_.q_lens ? "max_q_len" : "tokens", like_.shape[token_dims_ - 1]};
    const Tensor halves = low_halves(name, tensor, std::span(shape.data(), rank));
    View view = token_view(name, three ? halves.select(0, 0) : halves, DType::int32, batch_, {});
    if (three) view.head = halves.strides[0] * element_bytes(DType::int32);
    return view;
  }

  void add_positions(NewTokens& tokens, const Tensor& positions) const {
    if (!rotates_on_write(spec_)) {
      check_absent("positions", positions, "the spec has no RoPE with apply on_write");
    } else if (positions) {
      const bool three = !spec_.append.mrope_sections.empty() && positions.rank != token_dims_;
      tokens.positions = indices("positions", positions, three);
    } else if (batch_.q_positions) {
      tokens.positions = token_view("q_positions", batch_.q_positions, DType::int32, batch_, {}, like_);
    } else if (!has_any_tensor(batch_)) {
      refuse("the batch is empty and positions is missing; give one of them, as RoPE needs positions");
    }
  }

  void add_table(NewTokens& tokens, const Tensor& table) const {
    if (spec_.append.angles != RopeAngles::table)
      return check_absent("rope_table", table, "append.angles is not table");
    const Extent pairs{"dim / 2", *spec_.position_encoding.dim / 2};
    check_tensor("rope_table", table, DType::f32, {{"positions"}, pairs, {"cos and sin", 2}});
    const auto stride = [&](int dim) { return table.strides[dim] * element_bytes(DType::f32); };
    tokens.rope_table = {static_cast<char*>(table.data), stride(0), stride(1), stride(2)};
    tokens.rope_positions = static_cast<int>(table.shape[0]);
  }

  const Program& program_;
  const Spec& spec_;
  const Batch& batch_;
  const Tensor& like_;
  int token_dims_;
  std::int64_t rows_ = 0;
};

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

PartParams query_part(const Spec& spec, const Write& write, const Tensor& q, const AppendArgs& args) {
  PartParams part{};
  if (!q) {
    constexpr std::string_view why = "q was not";
    check_absent("q_out", args.q_out, why);
    check_absent("q_bias", args.q_bias, why);
    check_absent("q_norm", args.q_norm, why);
    check_absent("q_scale", args.q_scale, why);
    return part;
  }
  const Extent heads{"heads", spec.heads};
  const Extent channels{"head_dim", spec.head_dim};
  part.in = write.input("q", q, heads, channels);
  part.bias = bias_view(spec, "q_bias", args.q_bias, heads, channels);
  part.norm = norm_weights(spec, "q_norm", args.q_norm);
  part.scale = scale_param("q_scale", args.q_scale, spec.dtype, spec);
  if (!args.q_out) write.check_in_place("q", q);
  part.out = args.q_out ? write.output("q_out", args.q_out, spec.dtype, heads, channels) : part.in;
  if (args.q_out || args.q_bias || args.q_norm || rotates_on_write(spec)) part.warps = write.warps(spec.heads);
  return part;
}

/// The same part of rows that start `channels` further on.
template <class AnyView>
AnyView from_channel(AnyView view, int channels, int element_bits) {
  if (view.data != nullptr) view.data += channels * element_bits / 8;
  return view;
}

void add_mla_queries(const Spec& spec, const Write& write, const MlaAppendArgs& args, MlaAppendParams& params) {
  const int latent = *spec.v_head_dim;
  const Extent heads{"heads", spec.heads};
  if (args.q_rope || args.q_out) {
    params.q_rope.in = write.input("q_rope", args.q_rope, heads, {"head_dim - v_head_dim", spec.head_dim - latent});
  }
  if (args.q_out) {
    params.q_latent.in = write.input("q", args.q, heads, {"v_head_dim", latent});
    params.q_latent.out = write.output("q_out", args.q_out, spec.dtype, heads, {"head_dim", spec.head_dim});
    params.q_rope.out = from_channel(params.q_latent.out, latent, bits(spec.dtype));
    params.q_rope.scale = params.q_latent.scale = scale_param("q_scale", args.q_scale, spec.dtype, spec);
    params.q_rope.warps = params.q_latent.warps = write.warps(spec.heads);
    return;
  }
  check_absent("q", args.q, "q_out was not");
  check_absent("q_scale", args.q_scale, "q_out was not");
  if (!args.q_rope) return;
  write.check_in_place("q_rope", args.q_rope);
  params.q_rope.out = params.q_rope.in;
  if (rotates_on_write(spec)) params.q_rope.warps = write.warps(spec.heads);
}

}  // namespace
}  // namespace detail

void Dispatch::append(const Batch& batch, const AppendArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::append);
  const Spec& spec = program_->spec;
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
  const Write write(*program_, batch, k);
  params.tokens = write.tokens(args.slots, args.positions, args.rope_table);
  params.q = query_part(spec, write, q, args);

  params.k.warps = write.warps(kv_heads.size);
  params.k.bias = bias_view(spec, "k_bias", args.k_bias, kv_heads, k_channels);
  params.k.norm = norm_weights(spec, "k_norm", args.k_norm);
  params.k.scale = scale_param("k_scale", args.k_scale, *spec.kv_dtype, spec);
  if (args.k_out) params.k.out = write.output("k_out", args.k_out, input, kv_heads, k_channels);
  params.k.cache =
      cache_params(spec, batch, {"k_cache", args.k_cache, "k_block_scales", args.k_block_scales, k_channels},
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
    params.v.scale = scale_param("v_scale", args.v_scale, *spec.kv_dtype, spec);
    params.v.cache =
        cache_params(spec, batch, {"v_cache", args.v_cache, "v_block_scales", args.v_block_scales, v_channels},
                     params.tokens.batch.v_table, Access::write);
    if (args.slots && params.v.cache.rows != params.k.cache.rows) {
      refuse("v_cache has max_len {}; accepted with slots: that of k_cache, {}", params.v.cache.rows,
             params.k.cache.rows);
    }
  }
  launch_warps(*program_, params.k.warps + params.v.warps + params.q.warps, &params, sizeof params, stream);
}

void Dispatch::mla_append(const Batch& batch, const MlaAppendArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::mla_append);
  const Spec& spec = program_->spec;
  const DType input = *spec.append.input_dtype;
  const int latent = *spec.v_head_dim;
  const Extent rope_part{"head_dim - v_head_dim", spec.head_dim - latent};

  MlaAppendParams params{};
  params.latent.in = row_view("latent", args.latent, input, batch, {"v_head_dim", latent});
  const Write write(*program_, batch, args.latent);
  params.tokens = write.tokens(args.slots, args.positions, args.rope_table);
  add_mla_queries(spec, write, args, params);

  params.latent.warps = write.warps(1);
  params.latent.scale = scale_param("k_scale", args.k_scale, *spec.kv_dtype, spec);
  params.latent.cache = cache_params(
      spec, batch, {"cache", args.cache, "k_block_scales", args.k_block_scales, {"head_dim", spec.head_dim}},
      params.tokens.batch.k_table, Access::write);

  PartParams& rope = params.k_rope = params.latent;
  rope.in = row_view("k_rope", args.k_rope, input, batch, rope_part, args.latent);
  rope.cache.values = from_channel(rope.cache.values, latent, bits(*spec.kv_dtype));
  rope.cache.block_scales = from_channel(rope.cache.block_scales, latent / 16, 8);
  if (args.k_rope_out) {
    rope.out = row_view("k_rope_out", args.k_rope_out, input, batch, rope_part, args.latent);
    check_distinct("k_rope_out", args.k_rope_out);
  }
  const int warps = rope.warps + params.latent.warps + params.q_rope.warps + params.q_latent.warps;
  launch_warps(*program_, warps, &params, sizeof params, stream);
}

}  // namespace attnjit
