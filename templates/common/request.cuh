// Reading a batch, and addressing its tensors.
#pragma once
#include "common/batch.h"
#include "ptx/memory.cuh"

// Every product is 64 bits wide.
template <class T = char>
DEVICE T* address(const View& view, int outer, int row, int head) {
  return reinterpret_cast<T*>(view.data + outer * view.outer + row * view.row + head * view.head);
}

DEVICE float scale_of(const Scale& scale, int kv_head) {
  return scale.data ? load(scale.data + kv_head * scale.stride) : 1.0f;
}

DEVICE int live_requests(const BatchParams& batch) {
  return batch.live_requests ? max(0, min(load(batch.live_requests), batch.requests)) : batch.requests;
}

// A request without its queries.
DEVICE Request read_keys(const BatchParams& batch, int index) {
  Request request{index};
  if (batch.page_indptr) {
    request.kv_start = load(batch.page_indptr + index);
    const int pages = load(batch.page_indptr + index + 1) - request.kv_start;
    const int last_page_len = load(batch.last_page_len + index);
    request.kv_len = pages > 0 ? (pages - 1) * PAGE_SIZE + last_page_len : 0;
  } else if (batch.kv_indptr) {
    request.kv_start = load(batch.kv_indptr + index);
    request.kv_len = load(batch.kv_indptr + index + 1) - request.kv_start;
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
    request.q_len = load(batch.q_indptr + index + 1) - request.q_start;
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
  return load(address<int>(batch.q_positions, request.index, request.q_start + token, 0));
}

// A key is in row `row_in_page` of page `page_of`. Contiguous KV is one long page, and a linear cache one for each row.
template <bool EARLY = false>
DEVICE int page_of(const int* table, const Request& request, int key) {
  if (PAGE_SIZE == 0) return request.kv_outer;
  const int* entry = table + request.kv_start + static_cast<u32>(key) / max(PAGE_SIZE, 1);
  return EARLY ? load_early(entry) : load(entry);
}

DEVICE int row_in_page(const Request& request, int key) {
  return PAGE_SIZE ? static_cast<u32>(key) % max(PAGE_SIZE, 1) : request.kv_start + key;
}
