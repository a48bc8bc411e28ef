#include "runtime/debug/fault.h"

#include <string>

#include "support/fail.h"

namespace attnjit::detail {
namespace {

std::string subject(const Fault& fault, const Batch& batch, std::string_view q_offsets) {
  const char* table = batch.page_table ? "page_table" : "page_indices";
  const char* offsets = batch.page_indptr ? "page_indptr" : "kv_indptr";
  switch (fault.kind) {
    case FaultKind::q_start:
      return formatted("its offset in {}", q_offsets);
    case FaultKind::q_len:
      return batch.q_lens ? "its length in q_lens" : formatted("its length by {}", q_offsets);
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

void refuse_fault(const Fault& fault, const Batch& batch, std::string_view offsets) {
  if (fault.kind == FaultKind::live_requests) refuse("live_requests is {}; accepted: 0 to {}", fault.value, fault.most);
  if (fault.kind == FaultKind::mask_room) {
    refuse("request {}: its mask needs {} bytes, and mask_bits has {} from its offset on", fault.request, fault.value,
           fault.most);
  }
  if (fault.kind == FaultKind::repeated_entry) {
    refuse("request {}: {} is {}, as is another; accepted: no repeats", fault.request, subject(fault, batch, offsets),
           fault.value);
  }
  refuse("request {}: {} is {}; accepted: {} to {}", fault.request, subject(fault, batch, offsets), fault.value,
         fault.least, fault.most);
}

}  // namespace attnjit::detail
