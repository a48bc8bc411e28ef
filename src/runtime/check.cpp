// The opt-in check of what only the device can read: offsets, lengths, page ids and lists.
#include <memory>
#include <string>

#include "attnjit/dispatch.h"
#include "runtime/attention_args.h"
#include "runtime/program.h"
#include "support/fail.h"

namespace attnjit {
namespace detail {

#include "common/check.h"

}  // namespace detail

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

std::string subject(const Fault& fault, const Batch& batch) {
  const char* table = batch.page_table ? "page_table" : "page_indices";
  const char* offsets = batch.page_indptr ? "page_indptr" : "kv_indptr";
  switch (fault.kind) {
    case FaultKind::q_start:
      return "its offset in q_indptr";
    case FaultKind::q_len:
      return batch.q_lens ? "its length in q_lens" : "its length by q_indptr";
    case FaultKind::kv_start:
      return formatted("its offset in {}", offsets);
    case FaultKind::kv_len:
      return batch.kv_lens ? "its length in kv_lens" : formatted("its length by {}", offsets);
    case FaultKind::last_page_len:
      return "its last_page_len";
    case FaultKind::cache_row:
      return "its row of the cache";
    case FaultKind::page:
      return formatted("its page {} in {}", fault.entry, table);
    case FaultKind::v_page:
      return formatted("its page {} in v_page_table", fault.entry);
    case FaultKind::mask_start:
      return "its offset in mask_indptr";
    case FaultKind::bias_tokens:
      return "its number of queries, which bias must cover,";
    case FaultKind::bias_keys:
      return "its number of keys, which bias must cover,";
    case FaultKind::list_rows:
      return "its number of query blocks, which selected must cover,";
    case FaultKind::list_len:
      return formatted("the length of list {} of query {} in selected_lens", fault.list, fault.query);
    case FaultKind::entry:
    case FaultKind::repeated_entry:
      return formatted("entry {} of list {} of query {} in selected", fault.entry, fault.list, fault.query);
    default:
      return "its count of bytes by mask_indptr";
  }
}

}  // namespace

void Dispatch::check(const Batch& batch, const AttentionArgs& args, Stream stream) const {
  program_->require(Operation::check);
  CheckParams params = check_params(spec(), batch, args);
  Device& device = *program_->device;
  if (device.is_capturing(stream)) refuse("check waits for its stream, so a CUDA graph cannot capture it");
  const auto release = [&](void* data) { device.release(data); };
  const std::unique_ptr<void, decltype(release)> result(device.allocate(sizeof(Fault)), release);
  params.fault = static_cast<Fault*>(result.get());
  program_->launch(program_->kernels.front(), 1, params, Order::serial, stream);

  Fault fault{};
  device.download(&fault, result.get(), sizeof fault, stream);
  if (fault.kind == FaultKind::none) return;
  if (fault.kind == FaultKind::live_requests) refuse("live_requests is {}; accepted: 0 to {}", fault.value, fault.most);
  if (fault.kind == FaultKind::mask_room) {
    refuse("request {}: its mask needs {} bytes, and mask_bits has {} from its offset on", fault.request, fault.value,
           fault.most);
  }
  if (fault.kind == FaultKind::repeated_entry) {
    refuse("request {}: {} is {}, as is another; accepted: no repeats", fault.request, subject(fault, batch),
           fault.value);
  }
  refuse("request {}: {} is {}; accepted: {} to {}", fault.request, subject(fault, batch), fault.value, fault.least,
         fault.most);
}

}  // namespace attnjit
