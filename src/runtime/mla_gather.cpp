// The launch of `mla_gather`.
#include "attnjit/dispatch.h"
#include "runtime/cache_params.h"
#include "runtime/debug/host_checks.h"
#include "support/arithmetic.h"

namespace attnjit {

void Dispatch::mla_gather(const Batch& batch, const MlaGatherArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::mla_gather);
  const Spec& spec = program_->spec;
  const Extent channels{"head_dim", spec.head_dim};

  GatherParams params{};
  params.batch = key_params(spec, batch, "offsets", args.offsets);
  params.offsets = index_array("offsets", args.offsets, {"requests + 1"});
  if (args.starts) params.starts = index_array("starts", args.starts, {"requests", params.batch.requests});
  params.cache =
      cache_params(spec, batch, {Side::k, "cache", args.cache, args.k_scale, args.k_block_scales, args.k_tail},
                   params.batch.k_table, Access::read);
  params.scale = scale_param("k_scale", args.k_scale, *spec.kv_dtype, spec, params.batch.requests);
  params.out = row_view("out", args.out, *spec.append.input_dtype, Batch{}, channels);
  check_distinct("out", args.out);
  params.rows = params.batch.requests > 0 ? static_cast<int>(args.out.shape[0]) : 0;
  if (program_->debug.check) run_asked_check(*program_, stream, [&] { check_gather(*program_, batch, args, stream); });
  launch_warps(*program_, ceil_div<std::int64_t>(params.rows, warp_rows(*program_)), &params, sizeof params, stream);
}

}  // namespace attnjit
