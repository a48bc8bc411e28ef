// First, cut each request's query rows into whole items, and find the steps of each.
#pragma once
#include "common/params.h"
#include "keys/positions.cuh"
#include "schedule/block.cuh"
#include WALK

DEVICE int tile_rows(int list) { return list == DECODE_LIST ? DECODE_ROWS : PREFILL_ROWS; }

struct RequestPlan {
  Request request;
  PositionRange positions;
  int list;
  int steps_before;
};

// The block works on as many requests at a time as it has threads.
struct RequestRound {
  RequestPlan plans[THREADS];
  int first_item[THREADS];
  int item_sums[WARPS], step_sums[WARPS];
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

DEVICE WorkItem make_item(const ScheduleParams& p, const RequestPlan& plan, u32 index) {
  const Request& request = plan.request;
  WorkItem item{request, live_keys(plan.request, plan.positions)};
  const int rows = rows_of(p, request);
  // Bad lengths can overflow the sums that `index` comes from, so it is held within the request.
  item.first_row = min(index, static_cast<u32>(rows) / tile_rows(plan.list)) * tile_rows(plan.list);
  item.rows = min(tile_rows(plan.list), rows - item.first_row);

  const Sight sight = sight_of(p.batch, item, plan.positions);
  item.steps =
      plan.list == DECODE_LIST ? plan_steps<DECODE_KEYS>(p, item, sight) : plan_steps<PREFILL_KEYS>(p, item, sight);
  return item;
}

// The request that an item of the round belongs to.
DEVICE int owner_of(const RequestRound& round, int item) {
  int owner = 0;
  UNROLL for (int half = THREADS / 2; half > 0; half /= 2) {
    if (round.first_item[owner + half] <= item) owner += half;
  }
  return owner;
}

struct ItemCount {
  int wholes = 0;
  int prefill_steps = 0;  // the live keys of all prefill requests, in steps
};

// Fills `p.wholes` and `p.costs`. Items past the capacity are dropped.
DEVICE ItemCount list_wholes(const ScheduleParams& p, int requests, RequestRound& round) {
  ItemCount count;
  ROLLED for (int first = 0; first < requests; first += THREADS) {
    const int index = first + threadIdx.x;
    RequestPlan plan = index < requests ? plan_request(p, index) : RequestPlan{};
    const int own_items = ceil_div(rows_of(p, plan.request), tile_rows(plan.list));
    const KeySpan live = live_keys(plan.request, plan.positions);
    const bool is_prefill = plan.list == PREFILL_LIST && own_items > 0;
    const Prefix wholes = block_prefix(own_items, round.item_sums);
    const Prefix steps = block_prefix(is_prefill ? tiles_to<PREFILL_KEYS>(live.end - live.begin) : 0, round.step_sums);
    plan.steps_before = count.prefill_steps + steps.before;
    round.plans[threadIdx.x] = plan;
    round.first_item[threadIdx.x] = wholes.before;
    __syncthreads();

    const int fitting = max(0, min(wholes.total, p.max_wholes - count.wholes));
    ROLLED for (int i = threadIdx.x; i < fitting; i += THREADS) {
      const int owner = owner_of(round, i);
      const RequestPlan& owners = round.plans[owner];
      const WorkItem item = make_item(p, owners, i - round.first_item[owner]);
      store(p.wholes + count.wholes + i, item);
      store(p.costs + count.wholes + i,
            {owners.list, item.steps.end - item.steps.begin, item.rows, owners.steps_before});
    }
    count = {count.wholes + fitting, min(count.prefill_steps + steps.total, 1 << 30)};
    __syncthreads();
  }
  return count;
}
