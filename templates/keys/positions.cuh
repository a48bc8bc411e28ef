// What runs of queries see by the built-in masks.
#pragma once
#include "keys/query.cuh"

struct PositionRange {
  int least, most;
};

DEVICE PositionRange position_range(const BatchParams& batch, const Request& request) {
  PositionRange range{causal_position(request, 0), request.kv_len - 1};
  // The caller's own positions may come in any order.
  if (FOLLOWS_POSITIONS && batch.q_positions.data) {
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

DEVICE int first_token(const WorkItem& item) { return item.first_row / GROUP; }
DEVICE int last_token(const WorkItem& item) { return ceil_div(item.first_row + item.rows, GROUP) - 1; }

// Looks at each query, as ranges call for. `any` reaches from the first key that one sees to the last.
DEVICE Sight sight_by_query(const BatchParams& batch, const Request& request, int first, int last) {
  KeySpan any{MAX_KV_LEN, MAX_KV_LEN, 0}, all{0, 0, request.kv_len};
  _Pragma("unroll 8") for (int token = first; token <= last; ++token) {
    const KeySpan own = keys_of_query(batch, request, token, position(batch, request, token));
    const int sinks_end = min(own.end, SINK_TOKENS);
    if (SINK_TOKENS > 0 && own.floor < sinks_end) any = {min(any.floor, own.floor), any.begin, max(any.end, sinks_end)};
    if (own.begin < own.end) any = {any.floor, min(any.begin, own.begin), max(any.end, own.end)};
    all = narrowed(all, own.begin, own.end);
  }
  any.begin = min(any.begin, any.end);
  return {any, all};
}

DEVICE Sight sight_of(const BatchParams& batch, const WorkItem& item, const PositionRange& of_request) {
  const Request& request = item.request;
  if constexpr (RANGE) return sight_by_query(batch, request, first_token(item), last_token(item));
  const int first = causal_position(request, first_token(item)), last = causal_position(request, last_token(item));
  PositionRange range{first, last};
  if (FOLLOWS_POSITIONS && batch.q_positions.data) range = of_request;
  return {visible_keys(request.kv_len, range.least, range.most, last),
          visible_keys(request.kv_len, range.most, range.least, first)};
}

// The last key up to this one at which a tile can start: its boxes must stay within their pages, and its bias aligned.
template <int TILE_KEYS> DEVICE int tile_start(u32 key) {
  constexpr int IN_PAGE = PAGE_SIZE > 0 ? gcd(PAGE_SIZE, TILE_KEYS) : 1;
  constexpr int ALIGNMENT = BIAS ? IN_PAGE * 8 / gcd(IN_PAGE, 8) : IN_PAGE;
  return key - key % ALIGNMENT;
}

// The tile that holds a key, and the number of tiles that it takes to reach `end`.
template <int TILE_KEYS> DEVICE int tile_with(u32 key) { return key / TILE_KEYS; }

template <int TILE_KEYS> DEVICE int tiles_to(int end) { return tile_with<TILE_KEYS>(max(end, 0) + TILE_KEYS - 1); }
