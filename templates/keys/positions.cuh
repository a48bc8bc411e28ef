// What runs of queries see by the built-in masks.
#pragma once
#include "common/request.cuh"
#include "keys/span.cuh"

struct PositionRange {
  int least, most;
};

DEVICE PositionRange position_range(const BatchParams& batch, const Request& request) {
  PositionRange range{causal_position(request, 0), request.kv_len - 1};
  // The caller's own positions may come in any order.
  if (HIDES_EARLY_KEYS && batch.q_positions.data) {
    range = {MAX_KV_LEN, -MAX_KV_LEN};
    for (int token = 0; token < min(request.q_len, batch.position_rows); ++token) {
      const int at = max(-MAX_KV_LEN, min(position(batch, request, token), MAX_KV_LEN));
      range = {min(range.least, at), max(range.most, at)};
    }
  }
  return range;
}

// The keys that any query of a request may see. All others, and their entries in a page table, may hold anything.
DEVICE KeySpan live_keys(const Request& request, const PositionRange& positions) {
  return visible_keys(request.kv_len, positions.least, positions.most, request.kv_len - 1);
}

// The keys that any of an item's rows sees, and those that all of them see.
struct Sight {
  KeySpan any, all;
};

DEVICE Sight sight_of(const BatchParams& batch, const WorkItem& item, const PositionRange& of_request) {
  const Request& request = item.request;
  const int first = causal_position(request, item.first_row / GROUP);
  const int last = causal_position(request, (item.first_row + item.rows - 1) / GROUP);
  PositionRange range{first, last};
  if (HIDES_EARLY_KEYS && batch.q_positions.data) range = of_request;
  return {visible_keys(request.kv_len, range.least, range.most, last),
          visible_keys(request.kv_len, range.most, range.least, first)};
}

// The tile that holds a key, and the number of tiles that it takes to reach `end`.
template <int TILE_KEYS> DEVICE int tile_with(u32 key) { return key / TILE_KEYS; }

template <int TILE_KEYS> DEVICE int tiles_to(int end) { return tile_with<TILE_KEYS>(max(end, 0) + TILE_KEYS - 1); }
