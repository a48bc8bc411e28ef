#include <array>
#include <type_traits>

#include "attnjit/dispatch.h"
#include "runtime/cache_params.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {

#include "merge/params.h"

static_assert(std::extent_v<decltype(MergePartsParams::parts)> == MergeArgs::max_parts);

}  // namespace detail

void Dispatch::merge(const MergeArgs& args, Stream stream) const {
  using namespace detail;
  program_->require(Operation::merge);
  const Spec& spec = program_->spec;
  if (args.parts.empty() || args.parts.size() > MergeArgs::max_parts) {
    refuse("parts has {} entries; accepted: 1 to {}, so merge more in turns", args.parts.size(), MergeArgs::max_parts);
  }

  // There is no batch, so the rank of `out` tells whether the rows are padded.
  Batch layout;
  if (args.out.rank == 4) layout.q_lens = Tensor(nullptr, DType::int32, {args.out.shape[0]});
  const Extent heads{"heads", spec.heads};
  const auto out_view = [&](std::string_view name, const Tensor& out) {
    return token_view(name, out, *spec.out_dtype, layout, {heads, {"v_head_dim", *spec.v_head_dim}}, args.out);
  };
  const auto lse_view = [&](std::string_view name, const Tensor& lse) {
    return token_view(name, lse, DType::f32, layout, {heads}, args.out);
  };

  MergePartsParams params{};
  params.merged.out = out_view("out", args.out);
  check_distinct("out", args.out);
  if (args.lse) {
    params.merged.lse = lse_view("lse", args.lse);
    check_distinct("lse", args.lse);
  }
  for (const Partial& part : args.parts) {
    std::array<char, 16> text{};
    const auto field = [&](std::string_view member) {
      return std::string_view(text.data(), fmt::format_to(text.data(), "parts[{}].{}", params.count, member));
    };
    params.parts[params.count] = {out_view(field("out"), part.out), lse_view(field("lse"), part.lse)};
    ++params.count;
  }

  const std::int64_t rows = args.out.elements() / *spec.v_head_dim;
  const int warps = warp_count(ceil_div(rows, warp_rows(*program_)));
  params.rows = static_cast<int>(rows);
  params.max_q_len = static_cast<int>(args.out.shape[args.out.rank - 3]);
  launch_warps(*program_, warps, &params, sizeof params, stream);
}

}  // namespace attnjit
