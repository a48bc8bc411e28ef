// The launch of `mla_append`, and its check.
#include "attnjit/dispatch.h"
#include "runtime/debug/host_checks.h"
#include "runtime/token_write.h"
#include "spec/traits.h"

namespace attnjit {
namespace detail {
namespace {

void add_mla_queries(const Spec& spec, const TokenWrite& write, const MlaAppendArgs& args, MlaAppendParams& params) {
  const int latent = *spec.v_head_dim;
  const Extent heads{"heads", spec.heads};
  if (args.q_rope || args.q_out) {
    write.check_queries("q_rope");
    params.q_rope.in = write.input("q_rope", args.q_rope, heads, {"head_dim - v_head_dim", spec.head_dim - latent});
  }
  if (args.q_out) {
    params.q_latent.in = write.input("q", args.q, heads, {"v_head_dim", latent});
    params.q_latent.out = write.output("q_out", args.q_out, spec.dtype, heads, {"head_dim", spec.head_dim});
    params.q_rope.out = params.q_latent.out;
    if (params.q_rope.out.data != nullptr) params.q_rope.out.data += latent * element_bytes(spec.dtype);
    params.q_rope.scale = params.q_latent.scale = write.scale("q_scale", args.q_scale, spec.dtype);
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

MlaAppendParams mla_append_params(const Program& program, const Batch& batch, const MlaAppendArgs& args) {
  program.require(Operation::mla_append);
  const Spec& spec = program.spec;
  const DType input = *spec.append.input_dtype;
  const int latent = *spec.v_head_dim;
  const Extent rope_part{"head_dim - v_head_dim", spec.head_dim - latent};

  MlaAppendParams params{};
  params.latent.in = row_view("latent", args.latent, input, batch, {"v_head_dim", latent});
  const TokenWrite write(program, batch, args.latent);
  params.tokens = write.tokens(args.slots, args.positions, {args.rope_table, args.rope_cos, args.rope_sin});
  add_mla_queries(spec, write, args, params);

  params.latent.warps = write.warps(1);
  params.latent.scale = write.scale("k_scale", args.k_scale, *spec.kv_dtype);
  params.latent.cache =
      cache_params(spec, batch, {Side::k, "cache", args.cache, args.k_scale, args.k_block_scales, args.k_tail},
                   params.tokens.batch.k_table, Access::write);

  PartParams& rope = params.k_rope = params.latent;
  rope.in = row_view("k_rope", args.k_rope, input, batch, rope_part, args.latent);
  if (args.k_rope_out) {
    rope.out = row_view("k_rope_out", args.k_rope_out, input, batch, rope_part, args.latent);
    check_distinct("k_rope_out", args.k_rope_out);
  }
  return params;
}

}  // namespace
}  // namespace detail

void Dispatch::mla_append(const Batch& batch, const MlaAppendArgs& args, Stream stream) const {
  using namespace detail;
  const MlaAppendParams params = mla_append_params(*program_, batch, args);
  if (program_->debug.check) run_asked_check(*program_, stream, [&] { check_mla_append(batch, args, stream); });
  const int warps = params.k_rope.warps + params.latent.warps + params.q_rope.warps + params.q_latent.warps;
  launch_warps(*program_, warps, &params, sizeof params, stream);
}

void Dispatch::check_mla_append(const Batch& batch, const MlaAppendArgs& args, Stream stream) const {
  using namespace detail;
  mla_append_params(*program_, batch, args);
  check_token_write(*program_, batch, args.latent, args.slots, CacheSizes(args.cache), stream);
}

}  // namespace attnjit
