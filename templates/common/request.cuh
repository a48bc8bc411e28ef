// Reading a batch, whose index arrays may hold anything.
#pragma once
#include "common/address.cuh"
#include "common/work.h"

// Wraps around, where signed arithmetic would let the compiler drop the checks that follow.
DEVICE int length_between(u32 from, u32 to) { return static_cast<int>(to - from); }

DEVICE int count_live(const BatchParams& batch) {
  return batch.live_requests ? max(0, min(load(batch.live_requests), batch.requests)) : batch.requests;
}

// A request without its queries.
DEVICE Request read_keys(const BatchParams& batch, int index) {
  Request request{index};
  if (batch.page_indptr) {
    request.kv_start = load(batch.page_indptr + index);
    const int pages = length_between(request.kv_start, load(batch.page_indptr + index + 1));
    const int last_page_len = max(0, min(load(batch.last_page_len + index), PAGE_SIZE));
    request.kv_len = pages > 0 ? min(pages - 1, (1 << 30) / max(PAGE_SIZE, 1)) * PAGE_SIZE + last_page_len : 0;
  } else if (batch.kv_indptr) {
    request.kv_start = load(batch.kv_indptr + index);
    request.kv_len = length_between(request.kv_start, load(batch.kv_indptr + index + 1));
    if (batch.kv_lens) request.kv_len = min(request.kv_len, load(batch.kv_lens + index));
  } else {
    request.kv_start = index * batch.table_stride;
    request.kv_len = load(batch.kv_lens + index);
    request.kv_outer = batch.cache_rows ? load(batch.cache_rows + index) : index;
  }
  return request;
}

DEVICE Request read_request(const BatchParams& batch, int index) {
  Request request = read_keys(batch, index);
  if (batch.q_indptr) {
    request.q_start = load(batch.q_indptr + index);
    request.q_len = length_between(request.q_start, load(batch.q_indptr + index + 1));
    if (batch.q_lens) request.q_len = min(request.q_len, load(batch.q_lens + index));
  } else {
    request.q_len = load(batch.q_lens + index);
  }
  return request;
}

// Where a query stands among the keys. The causal rule always uses this.
DEVICE int causal_position(const Request& request, int token) { return request.kv_len - request.q_len + token; }

// The position for windows, chunks, encodings and hooks.
DEVICE int position(const BatchParams& batch, const Request& request, int token) {
  if (!batch.q_positions.data) return causal_position(request, token);
  const u32 row = min(static_cast<u32>(request.q_start) + token, batch.position_rows - 1u);
  return load(address<int>(batch.q_positions, request.index, row, 0));
}

// Whether the request's page table has an entry for a key, which is not negative.
DEVICE bool has_entry(const BatchParams& batch, const Request& request, u32 key) {
  const int first = batch.page_indptr ? request.kv_start : 0;
  return PAGE_SIZE == 0 || (first >= 0 && first + key / max(PAGE_SIZE, 1) < static_cast<u32>(batch.table_entries));
}

DEVICE bool has_own_v_table(const BatchParams& batch) { return PAGE_SIZE > 0 && batch.v_table != batch.k_table; }

// A key is in row `row_in_page` of page `page_of`. Contiguous KV is one long page, and a linear cache one for each row.
template <bool EARLY = false> DEVICE int page_of(const int* table, const Request& request, int key) {
  if (PAGE_SIZE == 0) return request.kv_outer;
  const int* entry = table + request.kv_start + static_cast<u32>(key) / PAGE_SIZE;
  return EARLY ? load_early(entry) : load(entry);
}

DEVICE int row_in_page(const Request& request, int key) {
  if (PAGE_SIZE == 0) return request.kv_start + key;
  return static_cast<u32>(key) % PAGE_SIZE;
}

// How many of an item's rows lie within the first `tokens` of q and out. The others are neither read nor written.
DEVICE int rows_held(const WorkItem& item, int tokens) {
  return max(0, min(item.rows, max(tokens - item.request.q_start, 0) * GROUP - item.first_row));
}
