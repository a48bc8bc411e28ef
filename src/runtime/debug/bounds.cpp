#include "runtime/debug/bounds.h"

#include <algorithm>

#include "runtime/debug/fault.h"
#include "spec/limits.h"

namespace attnjit::detail {
namespace {

struct Bounds {
  const HostBatch& host;
  int request = 0;
  std::string_view offsets = "q_indptr";

  void require(FaultKind kind, std::int64_t value, std::int64_t least, std::int64_t most,
               std::int64_t entry = 0) const {
    if (value >= least && value <= most) return;
    refuse_fault({kind, request, static_cast<int>(entry), 0, 0, value, least, most}, host.batch(), offsets);
  }
};

std::int64_t pages_of(const Tensor& cache) { return cache.rank == 4 ? cache.shape[0] : 1; }

}  // namespace

CacheSizes::CacheSizes(const Tensor& k, const Tensor& v)
    : k_pages(pages_of(k)), v_pages(pages_of(v ? v : k)), keys(k.shape[k.rank - 3]) {
  if (v) keys = std::min(keys, v.shape[v.rank - 3]);
}

void check_queries(const HostBatch& host, const Tensor& per_token, std::string_view offsets) {
  Bounds{host}.require(FaultKind::live_requests, host.live_count(), 0, request_slots(host.batch()));
  const std::int64_t tokens = per_token.shape[host.batch().q_indptr ? 0 : 1];
  for (const HostRequest& request : host.requests()) {
    const Bounds bounds{host, request.index, offsets};
    bounds.require(FaultKind::q_start, request.q_start, 0, tokens);
    const std::int64_t room = tokens - request.q_start;
    const bool has_both = host.batch().q_indptr && host.batch().q_lens;
    bounds.require(FaultKind::q_len, request.q_len, 0, has_both ? std::min(room, request.q_room) : room);
  }
}

void check_keys(const HostBatch& host, const HostRequest& request, Interval used, const CacheSizes& cache) {
  const Batch& batch = host.batch();
  const Bounds bounds{host, request.index};
  const int page_size = host.spec().page_size;
  std::int64_t room = page_size > 0 ? host.table_room(request) * page_size : cache.keys - request.kv_start;
  if (batch.page_indptr) {
    bounds.require(FaultKind::kv_start, request.kv_start, 0, batch.page_indices.shape[0]);
    bounds.require(FaultKind::last_page_len, request.last_page_len, 1, page_size);
  } else if (batch.kv_indptr) {
    bounds.require(FaultKind::kv_start, request.kv_start, 0, cache.keys);
    if (batch.kv_lens) room = std::min(room, request.kv_room);
  }
  bounds.require(FaultKind::kv_len, request.kv_len, 0, std::min<std::int64_t>(room, limits::kv_len));

  const Interval entries = host.entries_of(request, overlap(used, {0, request.kv_len}));
  const FaultKind k_kind = page_size > 0 ? FaultKind::page : FaultKind::cache_row;
  for (std::int64_t entry = entries.begin; entry < entries.end; ++entry) {
    bounds.require(k_kind, host.page(request, entry, Side::k), 0, cache.k_pages - 1, entry);
    bounds.require(batch.v_page_table ? FaultKind::v_page : k_kind, host.page(request, entry, Side::v), 0,
                   cache.v_pages - 1, entry);
  }
}

}  // namespace attnjit::detail
