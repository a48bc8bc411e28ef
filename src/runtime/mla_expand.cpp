// The launch of `mla_expand`.
#include "attnjit/dispatch.h"
#include "runtime/cache_params.h"
#include "runtime/debug/host_checks.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {
namespace {

struct SetNames {
  std::string_view k_nope, k_rope, v, offsets;
};
constexpr SetNames cached_names{"cached.k_nope", "cached.k_rope", "cached.v", "cached.offsets"};
constexpr SetNames fresh_names{"fresh.k_nope", "fresh.k_rope", "fresh.v", "fresh.offsets"};

ExpandSource expand_source(const Program& program, const SetNames& names, const MlaTokens& set, int requests) {
  ExpandSource source{};
  if (!has_any_tensor(set)) return source;
  const Spec& spec = program.spec;
  const Batch ragged;
  const Extent heads{"heads", spec.heads};
  source.v = token_view(names.v, set.v, spec.dtype, ragged, {heads, {"v_head_dim", *spec.v_head_dim}});
  source.k_rope = row_view(names.k_rope, set.k_rope, spec.dtype, ragged, {"rope part"}, set.v);
  const std::int64_t nope = spec.head_dim - set.k_rope.shape[1];
  if (nope <= 0 || nope % 8 != 0) {
    refuse("{} has {} channels; accepted: a multiple of 8 below head_dim, which is {}", names.k_rope,
           set.k_rope.shape[1], spec.head_dim);
  }
  source.k_nope =
      token_view(names.k_nope, set.k_nope, spec.dtype, ragged, {heads, {"head_dim - rope part", nope}}, set.v);
  source.nope_bytes = static_cast<int>(nope * element_bytes(spec.dtype));
  source.offsets = index_array(names.offsets, set.offsets, {"requests + 1", requests + 1});
  if (requests > 0) source.warps = warp_count(set.v.shape[0] * ceil_div(heads.size, warp_rows(program)));
  return source;
}

}  // namespace
}  // namespace detail

void Dispatch::mla_expand(const Batch& batch, const MlaExpandArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::mla_expand);
  const Spec& spec = program_->spec;
  const bool has_cached = has_any_tensor(args.cached), has_fresh = has_any_tensor(args.fresh);
  if (!has_cached && !has_fresh) refuse("cached and fresh are both missing; give one or both");

  ExpandParams params{};
  params.batch = has_cached ? key_params(spec, batch, cached_names.offsets, args.cached.offsets)
                            : key_params(spec, batch, fresh_names.offsets, args.fresh.offsets);
  params.cached = expand_source(*program_, cached_names, args.cached, params.batch.requests);
  params.fresh = expand_source(*program_, fresh_names, args.fresh, params.batch.requests);
  if (has_cached && has_fresh && params.fresh.nope_bytes != params.cached.nope_bytes) {
    refuse("fresh.k_rope has {} channels; accepted: those of cached.k_rope, {}", args.fresh.k_rope.shape[1],
           args.cached.k_rope.shape[1]);
  }
  params.k = cache_params(spec, batch, {Side::k, "k", args.k}, params.batch.k_table, Access::write);
  params.v = cache_params(spec, batch, {Side::v, "v", args.v}, params.batch.v_table, Access::write);
  if (program_->debug.check) run_asked_check(*program_, stream, [&] { check_expand(*program_, batch, args, stream); });
  launch_warps(*program_, params.cached.warps + params.fresh.warps, &params, sizeof params, stream);
}

}  // namespace attnjit
