// Finds the first request that would make attention reach outside its tensors. A warp takes one request at a time.
#include "common/check.h"
#include "keys/positions.cuh"

struct Checker {
  const CheckParams& p;
  Fault fault{};

  DEVICE bool within(FaultKind kind, i64 value, i64 least, i64 most) {
    if (value < least || value > most) fault = {kind, 0, 0, value, least, most};
    return fault.kind == FaultKind::none;
  }

  DEVICE bool queries_fit(const Request& request) {
    return within(FaultKind::q_start, request.q_start, 0, p.sizes.tokens) &&
           within(FaultKind::q_len, request.q_len, 0, p.sizes.tokens - request.q_start);
  }

  DEVICE bool keys_fit(const Request& request) {
    const BatchParams& batch = p.batch;
    i64 room = PAGE_SIZE ? i64{batch.table_entries} * PAGE_SIZE : p.sizes.kv_rows;
    i64 kv_len = request.kv_len;
    if (batch.page_indptr) {
      const i64 pages = i64{load(batch.page_indptr + request.index + 1)} - request.kv_start;
      const int last = pages > 0 ? load(batch.last_page_len + request.index) : PAGE_SIZE;
      if (!within(FaultKind::kv_start, request.kv_start, 0, batch.table_entries)) return false;
      if (!within(FaultKind::last_page_len, last, 1, PAGE_SIZE)) return false;
      kv_len = (pages - 1) * PAGE_SIZE + last;
      room -= i64{request.kv_start} * PAGE_SIZE;
    } else if (batch.kv_indptr) {
      if (!within(FaultKind::kv_start, request.kv_start, 0, p.sizes.kv_rows)) return false;
      room -= request.kv_start;
    } else if (PAGE_SIZE == 0 && kv_len != 0) {
      if (!within(FaultKind::cache_row, request.kv_outer, 0, p.k_outer - 1)) return false;
    }
    return within(FaultKind::kv_len, kv_len, 0, room < MAX_KV_LEN ? room : MAX_KV_LEN);
  }

  DEVICE bool mask_fits(const Request& request) {
    if (!CUSTOM_MASK) return true;
    const int start = load(p.mask_indptr + request.index);
    const i64 needed = (i64{request.q_len} * (TAIL_MASK ? request.q_len : request.kv_len) + 7) / 8;
    return within(FaultKind::mask_start, start, 0, p.sizes.mask_bytes) &&
           within(FaultKind::mask_room, needed, 0, p.sizes.mask_bytes - start) &&
           within(FaultKind::mask_bytes, i64{load(p.mask_indptr + request.index + 1)} - start, needed,
                  p.sizes.mask_bytes - start);
  }

  // Only pages that hold a key which some query may see need to exist. Lanes share the table.
  DEVICE bool pages_fit(const Request& request) {
    if (PAGE_SIZE == 0 || request.q_len == 0) return true;
    const KeySpan live = live_keys(request, position_range(p.batch, request));
    for (int key = threadIdx.x % 32 * PAGE_SIZE; key < request.kv_len; key += 32 * max(PAGE_SIZE, 1)) {
      if (!holds_any(live, key, PAGE_SIZE)) continue;
      if (within(FaultKind::page, page_of(p.batch.k_table, request, key), 0, p.k_outer - 1) &&
          within(FaultKind::v_page, page_of(p.batch.v_table, request, key), 0, p.v_outer - 1)) {
        continue;
      }
      fault.entry = key / max(PAGE_SIZE, 1);
      return false;
    }
    return true;
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) check(const __grid_constant__ CheckParams p) {
  u64& first = shared_memory<u64>();
  if (threadIdx.x == 0) first = ~u64{0};
  __syncthreads();

  Checker checker{p};
  const int requests = p.batch.live_requests ? load(p.batch.live_requests) : p.batch.requests;
  if (checker.within(FaultKind::live_requests, requests, 0, p.batch.requests)) {
    for (int index = threadIdx.x / 32; index < requests; index += THREADS / 32) {
      const Request request = read_request(p.batch, index);
      if (checker.queries_fit(request) && checker.keys_fit(request) && checker.mask_fits(request) &&
          checker.pages_fit(request)) {
        continue;
      }
      checker.fault.request = index;
      break;
    }
  }

  // Exactly one thread has the lowest rank: that of the first fault, or thread 0 if there is none.
  const Fault& fault = checker.fault;
  const u64 place = fault.kind == FaultKind::none ? u64{1} << 52 : u64(fault.request) << 28 | fault.entry;
  const u64 rank = place << 10 | threadIdx.x;
  atomicMin(&first, rank);
  __syncthreads();
  if (rank == first) store(p.fault, fault);
}
