// First, cut each request's query rows into whole items, and find the steps of each.
#pragma once
#include "common/params.h"
#include "keys/positions.cuh"
#include "keys/records.cuh"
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

// The rows of an item share their list of `select`, so no item spans two blocks of queries.
constexpr int BLOCK_ROWS = SELECT ? SELECT_QUERIES * GROUP : 1;

DEVICE int items_of(int rows, int list) {
  const int most = tile_rows(list);
  if constexpr (SELECT) return rows / BLOCK_ROWS * ceil_div(BLOCK_ROWS, most) + ceil_div(rows % BLOCK_ROWS, most);
  return ceil_div(rows, most);
}

// Bad lengths can overflow the sums that `index` comes from, so it is held within the request.
DEVICE void cut_rows(WorkItem& item, u32 rows, u32 most, u32 index) {
  if constexpr (SELECT) {
    const u32 in_block = ceil_div(BLOCK_ROWS, most), skipped = index % in_block * most;
    item.first_row = min(min(index / in_block, rows / BLOCK_ROWS) * BLOCK_ROWS + skipped, rows);
    most = min(most, BLOCK_ROWS - skipped);
  } else {
    item.first_row = min(index, rows / most) * most;
  }
  item.rows = min(most, rows - item.first_row);
}

// With ranges, keys are live from the request's first visible one to its last. The first and the last query usually
// have those, and each dead key in a step's tile would cost time to clear.
DEVICE KeySpan live_around(KeySpan seen, const BatchParams& batch, const Request& request) {
  if (SINK_TOKENS > 0 || seen.end == 0) return seen;
  UNROLL for (int side = 0; side < 2; ++side) {
    const int token = side * (request.q_len - 1);
    const KeySpan own = keys_of_query(batch, request, token, position(batch, request, token));
    if (own.begin < own.end) seen = {seen.floor, min(seen.begin, own.begin), max(seen.end, own.end)};
  }
  return seen;
}

DEVICE WorkItem make_item(const ScheduleParams& p, const RequestPlan& plan, u32 index) {
  const Request& request = plan.request;
  WorkItem item{request, live_keys(plan.request, plan.positions)};
  cut_rows(item, rows_of(p, request), tile_rows(plan.list), index);

  const Sight sight = sight_of(p.batch, item, plan.positions);
  if constexpr (RANGE) item.live = live_around(sight.any, p.batch, request);
  item.steps =
      plan.list == DECODE_LIST ? plan_steps<DECODE_KEYS>(p, item, sight) : plan_steps<PREFILL_KEYS>(p, item, sight);
  return item;
}

// Where the prefill kernel clears the rows that see no key, those have no steps.
DEVICE int steps_to_pay(int list, int steps) {
  return CLEARS_EMPTY_ITEMS && list == PREFILL_LIST ? steps : max(steps, 1);
}

DEVICE ItemCost cost_of(const WorkItem& item, const RequestPlan& plan) {
  ItemCost cost{plan.list, item.steps.end - item.steps.begin, item.rows, plan.steps_before};
  if constexpr (RANGE) {
    if (item.live.end == 0) cost.steps = steps_to_pay(plan.list, 0);
    cost.steps_before += item.steps.begin;  // documents far apart share no keys
  }
  return cost;
}

// The request that an item of the round belongs to.
DEVICE int owner_of(const RequestRound& round, int item) {
  int owner = 0;
  UNROLL for (int half = THREADS / 2; half > 0; half /= 2) {
    if (round.first_item[owner + half] <= item) owner += half;
  }
  return owner;
}

// Fills `p.wholes` and `p.costs`. Items past the capacity are dropped.
DEVICE ItemCount list_wholes(const ScheduleParams& p, int requests, RequestRound& round) {
  ItemCount count{};
  ROLLED for (int first = 0; first < requests; first += THREADS) {
    const int index = first + threadIdx.x;
    RequestPlan plan = index < requests ? plan_request(p, index) : RequestPlan{};
    const int own_items = items_of(rows_of(p, plan.request), plan.list);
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
      store(p.costs + count.wholes + i, cost_of(item, owners));
    }
    count = {count.wholes + fitting, min(count.prefill_steps + steps.total, 1 << 30)};
    __syncthreads();
  }
  return count;
}

// Gives each whole item the steps of its longest list.
DEVICE ItemCount take_up_survey(const ScheduleParams& p) {
  const ItemCount count = load(&p.header->count);
  ROLLED for (int i = threadIdx.x; i < count.wholes; i += THREADS) {
    int steps = 0;
    _Pragma("unroll 8") for (int list = 0; list < SELECT_LISTS; ++list) {
      steps = max(steps, load(step_list(p.step_lists, i, list)));
    }
    store(&p.wholes[i].steps.end, max(steps, 1));
    store(&p.costs[i].steps, steps_to_pay(load(&p.costs[i].list), steps));
  }
  __syncthreads();
  return count;
}
