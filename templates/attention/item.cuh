// What a work item's rows stand for.
#pragma once
#include "common/params.h"
#include "common/request.cuh"

// The shuffle tells the compiler that a warp agrees on this, so that what follows from it stays in uniform registers.
DEVICE int warp_index() { return __shfl_sync(ALL_LANES, static_cast<int>(threadIdx.x / 32), 0); }

DEVICE bool exists(const WorkItem& item) { return item.rows != NO_MORE_WORK; }

DEVICE int cache_head(const WorkItem& item) {
  if constexpr (HEADS_APART > 1) return item.kv_head / HEADS_APART;
  return item.kv_head;
}

struct QueryRow {
  int token;  // within the request
  int head;
};

DEVICE QueryRow unchecked_query_row(const WorkItem& item, int row) {
  const u32 pair = item.first_row + row;
  return {static_cast<int>(pair / GROUP), item.kv_head * GROUP + static_cast<int>(pair % GROUP)};
}

// Rows past the item's last repeat it, so that whatever they look up exists.
DEVICE QueryRow query_row(const WorkItem& item, int row) {
  return unchecked_query_row(item, max(0, min(row, item.rows - 1)));
}

// Whether the item's rows are those of several requests, which share its keys.
DEVICE bool is_shared(const WorkItem& item) { return SHARES_KEYS && item.link == SHARED_ITEM; }

// Where one of the item's tokens lies in q.
DEVICE Member place_in_q(const AttentionParams& p, const WorkItem& item, int token) {
  if (!is_shared(item)) return {item.request.index, item.request.q_start + token};
  const Member member = load(p.members + item.request.q_start + token);
  return {member.request, min(member.token, p.sizes.tokens - 1)};
}

DEVICE float scale_of(const AttentionParams& p, const Scale& scale, const WorkItem& item, int token) {
  if constexpr (SHARES_KEYS) {
    if (scale.request != 0) return scale_of(scale, place_in_q(p, item, token).request, cache_head(item));
  }
  return scale_of(scale, item.request.index, cache_head(item));
}
