// The keys that any query of a request may see. All others, and their entries in a page table, may hold anything.
#pragma once
#include "attention/keys.cuh"
#include "common/request.cuh"

struct PositionRange {
  int least, most;
};

// Whether the caller's positions, which may come in any order, decide what is visible.
DEVICE bool has_own_positions(const BatchParams& batch) { return (WINDOW > 0 || CHUNK > 0) && batch.q_positions.data; }

DEVICE PositionRange position_range(const BatchParams& batch, const Request& request) {
  if (!has_own_positions(batch)) return {causal_position(request, 0), request.kv_len - 1};
  PositionRange range{MAX_KV_LEN, -MAX_KV_LEN};
  for (int token = 0; token < min(request.q_len, batch.position_rows); ++token) {
    const int at = max(-MAX_KV_LEN, min(position(batch, request, token), MAX_KV_LEN));
    range = {min(range.least, at), max(range.most, at)};
  }
  return range;
}

DEVICE KeySpan live_keys(const Request& request, const PositionRange& positions) {
  return visible_keys(request.kv_len, positions.least, positions.most, request.kv_len - 1);
}
