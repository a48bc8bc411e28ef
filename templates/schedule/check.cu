// Finds the first request that would make attention reach outside its tensors. A warp takes one request at a time.
#include "common/check.h"
#include "keys/positions.cuh"
#include "keys/selection.cuh"

// A warp finds repeats in a list by marking so many units at a time.
constexpr int MARKS = 8192;

struct Shared {
  u64 first_rank;
  u32 marks[THREADS / 32][MARKS / 32];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Checker {
  const CheckParams& p;
  Fault fault{};

  DEVICE bool within(FaultKind kind, i64 value, i64 least, i64 most) {
    if (value < least || value > most) fault = {kind, 0, 0, 0, 0, value, least, most};
    return fault.kind == FaultKind::none;
  }

  // A used length beside offsets.
  DEVICE bool used_fits(FaultKind kind, const int* lens, const int* offsets, int index) {
    if (!lens || !offsets) return true;
    return within(kind, load(lens + index), 0, i64{load(offsets + index + 1)} - load(offsets + index));
  }

  DEVICE bool queries_fit(const Request& request) {
    return within(FaultKind::q_start, request.q_start, 0, p.sizes.tokens) &&
           used_fits(FaultKind::q_len, p.batch.q_lens, p.batch.q_indptr, request.index) &&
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
      if (!used_fits(FaultKind::kv_len, batch.kv_lens, batch.kv_indptr, request.index)) return false;
      room -= request.kv_start;
    } else if (PAGE_SIZE == 0 && kv_len != 0) {
      if (!within(FaultKind::cache_row, request.kv_outer, 0, p.k_outer - 1)) return false;
    }
    return within(FaultKind::kv_len, kv_len, 0, room < MAX_KV_LEN ? room : MAX_KV_LEN);
  }

  DEVICE bool mask_fits(const Request& request) {
    if (!CUSTOM_MASK) return true;
    const int start = load(p.mask.bits.indptr + request.index);
    const i64 needed = (i64{request.q_len} * (TAIL_MASK ? request.q_len : request.kv_len) + 7) / 8;
    return within(FaultKind::mask_start, start, 0, p.mask.bits.bytes) &&
           within(FaultKind::mask_room, needed, 0, p.mask.bits.bytes - start) &&
           within(FaultKind::mask_bytes, i64{load(p.mask.bits.indptr + request.index + 1)} - start, needed,
                  p.mask.bits.bytes - start);
  }

  DEVICE bool bias_fits(const Request& request) {
    if (!BIAS) return true;
    return within(FaultKind::bias_tokens, request.q_len, 0, p.bias.tokens) &&
           within(FaultKind::bias_keys, request.kv_len, 0, p.bias.keys);
  }

  // Only pages that hold a live key need to exist. This looks at every `stride`-th from that of key `first` on.
  DEVICE bool pages_fit(const Request& request, const KeySpan& live, int first, int stride) {
    if (PAGE_SIZE == 0) return true;
    for (int entry = first / max(PAGE_SIZE, 1); entry * PAGE_SIZE < live.end; entry += stride) {
      const int key = entry * PAGE_SIZE;
      if (!holds_any(live, key, PAGE_SIZE)) continue;
      if (within(FaultKind::page, page_of(p.batch.k_table, request, key), 0, p.k_outer - 1) &&
          within(FaultKind::v_page, page_of(p.batch.v_table, request, key), 0, p.v_outer - 1)) {
        continue;
      }
      fault.entry = entry;
      return false;
    }
    return true;
  }

  // Looks at the entries that name a unit from `base` to `base + MARKS - 1`. Lanes share the list.
  DEVICE void check_entries(const Request& request, const KeySpan& live, const UnitList& list, int base) {
    u32* const marks = shared_memory<Shared>().marks[threadIdx.x / 32];
    for (int word = threadIdx.x % 32; word < MARKS / 32; word += 32) marks[word] = 0;
    __syncwarp();
    for (int n = threadIdx.x % 32; n < list.length() && fault.kind == FaultKind::none; n += 32) {
      const int unit = list.at(n), mark = max(unit, -1) - base;
      if (within(FaultKind::entry, max(unit, -1), -1, units_of(request) - 1) && mark >= 0 && mark < MARKS) {
        const KeySpan listed = narrowed(live, unit * SELECT_UNIT, (unit + 1) * SELECT_UNIT);
        if (!pages_fit(request, listed, unit * SELECT_UNIT, 1)) break;
        if (atomicOr(marks + mark / 32, 1u << mark % 32) >> mark % 32 & 1)
          within(FaultKind::repeated_entry, unit, 0, -1);
      }
      fault.entry = n;
    }
    __syncwarp();
  }

  DEVICE bool lists_fit(const Request& request, const KeySpan& live) {
    const int blocks = ceil_div(request.q_len, max(SELECT_QUERIES, 1));
    if (SELECT_QUERIES > 1 && !within(FaultKind::list_rows, blocks, 0, p.mask.selected.rows)) return false;
    for (int n = 0; n < blocks * SELECT_LISTS; ++n) {
      const int query = n / SELECT_LISTS * SELECT_QUERIES;
      const UnitList list = UnitList::of(p.mask.selected, request, query, n % SELECT_LISTS);
      within(FaultKind::list_len, list.given, 0, SELECT_COUNT);
      for (int base = 0; base <= units_of(request); base += MARKS) check_entries(request, live, list, base);
      fault.query = query;
      fault.list = n % SELECT_LISTS;
      if (__any_sync(ALL_LANES, fault.kind != FaultKind::none)) return false;
    }
    return true;
  }

  DEVICE bool fits(const Request& request) {
    if (!queries_fit(request) || !keys_fit(request) || !mask_fits(request)) return false;
    if (request.q_len == 0) return true;
    if (!bias_fits(request)) return false;
    const KeySpan live = RANGE ? sight_by_query(p.batch, request, 0, request.q_len - 1).any
                               : live_keys(request, position_range(p.batch, request));
    if constexpr (SELECT) return lists_fit(request, live);
    return pages_fit(request, live, threadIdx.x % 32 * PAGE_SIZE, 32);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) check(const __grid_constant__ CheckParams p) {
  u64& first = shared_memory<Shared>().first_rank;
  if (threadIdx.x == 0) first = ~u64{0};
  __syncthreads();

  Checker checker{p};
  const int requests = p.batch.live_requests ? load(p.batch.live_requests) : p.batch.requests;
  if (checker.within(FaultKind::live_requests, requests, 0, p.batch.requests)) {
    for (int index = threadIdx.x / 32; index < requests; index += THREADS / 32) {
      const Request request = read_request(p.batch, index);
      if (checker.fits(request)) continue;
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
