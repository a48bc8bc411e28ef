// What one query sees by the built-in masks, its own range of keys included.
#pragma once
#include "common/request.cuh"
#include "keys/span.cuh"

// A query for which `key_ranges` has no row sees nothing.
DEVICE KeySpan in_own_range(const KeySpan& span, const BatchParams& batch, const Request& request, int token) {
  const u32 row = static_cast<u32>(request.q_start) + token;
  if (row >= static_cast<u32>(batch.range_rows)) return {};
  const int first = load(address<int>(batch.key_ranges, request.index, row, 0));
  const int end = load(address<int>(batch.key_ranges, request.index, row, 1));
  return narrowed(span, min(first, MAX_KV_LEN), max(end, 0));
}

DEVICE KeySpan keys_of_query(const BatchParams& batch, const Request& request, int token, int at) {
  const KeySpan span = visible_keys(request.kv_len, at, at, causal_position(request, token));
  return RANGE ? in_own_range(span, batch, request, token) : span;
}
