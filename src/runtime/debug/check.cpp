#include "runtime/debug/check.h"

#include <memory>

#include "attnjit/dispatch.h"
#include "runtime/attention_args.h"
#include "runtime/debug/fault.h"
#include "runtime/debug/host_checks.h"

namespace attnjit {
namespace {

using namespace detail;

CheckParams check_params(const Spec& spec, const Batch& batch, const AttentionArgs& args) {
  const AttentionParams attention = attention_params(spec, batch, args);
  return {.batch = attention.batch,
          .sizes = attention.sizes,
          .k_outer = static_cast<int>(attention.k.pages),
          .v_outer = static_cast<int>((args.v ? attention.v : attention.k).pages),
          .fault = nullptr,
          .bias = attention.bias,
          .mask = attention.mask};
}

}  // namespace

void detail::check_attention(const Program& checker, const Batch& batch, const AttentionArgs& args, Twins twins,
                             Stream stream) {
  CheckParams params = check_params(checker.spec, batch, args);
  check_can_wait(checker, stream);
  const std::shared_ptr<Fault> result = device_array<Fault>(checker.device, 1);
  params.fault = result.get();
  checker.launch(checker.kernels.front(), 1, params, Order::serial, stream);

  Fault fault{};
  checker.device->download(&fault, result.get(), sizeof fault, stream);
  if (fault.kind != FaultKind::none) refuse_fault(fault, batch);
  if (checker.spec.page_size > 0 && checker.spec.mask.causal)
    check_newest_pages(HostBatch(checker, batch, stream), twins);
}

void Dispatch::check(const Batch& batch, const AttentionArgs& args, Stream stream) const {
  program_->require(Operation::check);
  check_attention(*program_, batch, args, Twins::refused, stream);
}

}  // namespace attnjit
