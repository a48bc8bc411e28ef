// MLA over a cached prefix, both ways. Prefill expands the latents to per-head K and V, one range at a time so that
// the expanded cache never exists as a whole. Decode absorbs the up-projections into Q and the output instead.
#include <algorithm>
#include <cmath>

#include "machine.h"

using namespace attnjit;

namespace {

constexpr DType f16 = DType::f16;
constexpr int heads = 4;
constexpr int latent = 512;
constexpr int rope = 64;
constexpr int nope = 128;  // Also the width of V.
constexpr int cached = 100;
constexpr int fresh = 4;
constexpr int range = 64;

/// The engine's matrix product, here on the host: `[tokens, 1 or heads, in]` to `[tokens, heads, out]`.
/// `weights` is `[heads, nope, latent]`, which is applied as it is to latents and transposed to the rest.
Tensor project(const Machine& machine, const Tensor& x, const Values& weights) {
  const std::int64_t tokens = x.shape[0];
  const std::int64_t in = x.shape[2];
  const std::int64_t out = in == latent ? nope : latent;
  const Values from = machine.download(x);
  Values to(tokens * heads * out);
  for (std::int64_t row = 0; row < tokens * heads; ++row) {
    const double* input = &from[(x.shape[1] == 1 ? row / heads : row) * in];
    const double* matrix = &weights[row % heads * nope * latent];
    for (std::int64_t o = 0; o < out; ++o) {
      for (std::int64_t i = 0; i < in; ++i)
        to[row * out + o] += input[i] * matrix[in == latent ? o * latent + i : i * latent + o];
    }
  }
  return machine.upload(f16, {tokens, heads, out}, to);
}

}  // namespace

int run_example(Machine& machine) {
  const Spec absorbed{
      .heads = heads,
      .kv_heads = 1,
      .head_dim = latent + rope,
      .v_head_dim = latent,
      .dtype = f16,
      .page_size = 64,
      .scale = 1 / std::sqrt(nope + rope),
      .position_encoding = {.type = PositionType::rope, .dim = rope, .offset = latent, .apply = RopeApply::on_write},
      .shared_kv = true};
  const Spec causal{.heads = heads, .head_dim = nope + rope, .v_head_dim = nope, .dtype = f16};
  Spec unmasked = causal;
  unmasked.mask.causal = false;

  const Planner planner({.device = machine.device()});
  const Dispatch append = planner.load(planner.plan(absorbed, Operation::mla_append));
  const Dispatch gather = planner.load(planner.plan(absorbed, Operation::mla_gather));
  const Dispatch expand = planner.load(planner.plan(causal, Operation::mla_expand));
  const Dispatch merge = planner.load(planner.plan(causal, Operation::merge));
  const Dispatch attend_fresh = planner.load(planner.plan(causal));
  const Dispatch attend_cached = planner.load(planner.plan(unmasked));
  const Dispatch decode = planner.load(planner.plan(absorbed));
  const auto attend = [&](const Dispatch& attention, const Batch& batch, const AttentionArgs& args) {
    const Capacity capacity{.requests = 1, .query_tokens = fresh};
    attention.run(attention.schedule(batch, capacity, machine.workspace(attention, capacity)), args);
  };

  const Values k_up = machine.normal(heads * nope * latent, 1 / std::sqrt(latent));
  const Values v_up = machine.normal(heads * nope * latent, 1 / std::sqrt(latent));
  const Tensor q = machine.random(f16, {fresh, heads, nope + rope});
  const Tensor q_rope = q.slice(2, nope, nope + rope);

  // An earlier step caches the prefix, and this one the new tokens. It also rotates their `q_rope`.
  const Tensor cache = machine.zeros(f16, {2, 64, 1, latent + rope});
  PagedCache pages(absorbed, {.pages = 2, .requests = 1, .max_len = cached + fresh, .device = machine.device()});
  pages.admit(0);
  for (const int tokens : {cached, fresh}) {
    append.mla_append(pages.extend({{0, tokens}}), {.latent = machine.random(f16, {tokens, latent}),
                                                    .k_rope = machine.random(f16, {tokens, rope}),
                                                    .cache = cache,
                                                    .q_rope = tokens == fresh ? q_rope : Tensor{}});
  }

  // Prefill.
  const Tensor rows = machine.zeros(f16, {range, 1, latent + rope});
  const Tensor k = machine.zeros(f16, {range, heads, nope + rope});
  const Tensor v = machine.zeros(f16, {range, heads, nope});
  const auto attend_range = [&](const Dispatch& attention, int begin, int end, const Partial& result) {
    const Tensor offsets = machine.ints({2}, {0, 1.0 * (end - begin)});
    gather.mla_gather(
        pages.batch(),
        {.cache = cache, .out = rows.select(1, 0), .offsets = offsets, .starts = machine.ints({1}, {1.0 * begin})});
    const MlaTokens tokens{.k_nope = project(machine, rows.slice(2, 0, latent), k_up),
                           .k_rope = rows.select(1, 0).slice(1, latent, latent + rope),
                           .v = project(machine, rows.slice(2, 0, latent), v_up),
                           .offsets = offsets};
    const Batch batch{.q_indptr = pages.batch().q_indptr, .kv_indptr = offsets};
    expand.mla_expand(batch, {.cached = tokens, .k = k, .v = v});
    attend(attention, batch, {.q = q, .k = k, .v = v, .out = result.out, .lse = result.lse});
  };
  const Partial total{machine.zeros(f16, {fresh, heads, nope}), machine.zeros(DType::f32, {fresh, heads})};
  const Partial part{machine.zeros(f16, {fresh, heads, nope}), machine.zeros(DType::f32, {fresh, heads})};
  attend_range(attend_fresh, cached, cached + fresh, total);
  for (int begin = 0; begin < cached; begin += range) {
    attend_range(attend_cached, begin, std::min(begin + range, cached), part);
    merge.merge({.parts = {total, part}, .out = total.out, .lse = total.lse});
  }

  // Absorbed decode.
  const Tensor mixed = machine.zeros(f16, {fresh, heads, latent});
  attend(decode, pages.batch(),
         {.q = project(machine, q.slice(2, 0, nope), k_up), .k = cache, .out = mixed, .q_rope = q_rope});

  return report("prefill against absorbed decode", machine.download(total.out),
                machine.download(project(machine, mixed, v_up)), 3e-3);
}
