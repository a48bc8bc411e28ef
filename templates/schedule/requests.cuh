// What the scheduler notes of each request.
#pragma once
#include "common/params.h"
#include "keys/positions.cuh"
#include "schedule/block.cuh"

struct RequestPlan {
  Request request;
  PositionRange positions;
  int list;
  int steps_before;
  int link;          // of its items
  int shared_steps;  // which another item takes
};

// The block works on as many requests at a time as it has threads.
struct RequestRound {
  RequestPlan plans[THREADS];
  int first_item[THREADS], first_tile[THREADS];
  int item_sums[WARPS], step_sums[WARPS], tile_sums[WARPS];
};

DEVICE RequestPlan plan_request(const ScheduleParams& p, int index) {
  RequestPlan plan{read_request(p.batch, index)};
  Request& request = plan.request;
  request.q_len = request.q_start < 0 ? 0 : max(0, min(request.q_len, MAX_ROWS / HEADS));
  const int last_key = max(request.kv_len, 0) - 1;
  request.kv_len =
      last_key < 0 || (last_key < MAX_KV_LEN && has_entry(p.batch, request, last_key)) ? last_key + 1 : OVERRUN;
  plan.list = request.q_len * GROUP <= DECODE_REQUEST_ROWS || p.blocks[PREFILL_LIST] == 0 ? DECODE_LIST : PREFILL_LIST;
  plan.positions = position_range(p.batch, request);
  return plan;
}

// Rows that no q within the capacity can have get no items, so they take none from other requests.
DEVICE int rows_of(const ScheduleParams& p, const Request& request) {
  return min(request.q_len, max(p.most_tokens - max(request.q_start, 0), 0)) * GROUP;
}

// The request of the round that the n-th thing belongs to, given the number of each one's first.
DEVICE int owner_of(const int (&firsts)[THREADS], int n) {
  int owner = 0;
  UNROLL for (int half = THREADS / 2; half > 0; half /= 2) {
    if (firsts[owner + half] <= n) owner += half;
  }
  return owner;
}
