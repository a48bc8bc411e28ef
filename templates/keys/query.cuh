// What one query sees by the built-in masks, its own range of keys included.
#pragma once
#include "common/request.cuh"
#include "keys/span.cuh"

// A row of `key_ranges`.
struct OwnRange {
  int first, end;

  // A query that has no row sees nothing.
  DEVICE static OwnRange of(const BatchParams& batch, const Request& request, int token) {
    const u32 row = static_cast<u32>(request.q_start) + token;
    if (row >= static_cast<u32>(batch.range_rows)) return {};
    const int first = load(address<int>(batch.key_ranges, request.index, row, 0));
    const int end = load(address<int>(batch.key_ranges, request.index, row, 1));
    return {min(first, MAX_KV_LEN), max(end, 0)};
  }

  DEVICE KeySpan part_of(const KeySpan& span) const { return narrowed(span, first, end); }
};

DEVICE KeySpan keys_of_query(const BatchParams& batch, const Request& request, int token, int at) {
  const KeySpan span = visible_keys(request.kv_len, at, at, causal_position(request, token));
  return RANGE ? OwnRange::of(batch, request, token).part_of(span) : span;
}
