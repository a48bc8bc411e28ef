// First, cut each request's query rows into whole items, and find the steps of each.
#pragma once
#include "keys/records.cuh"
#include "schedule/copies.cuh"
#include "schedule/sharing.cuh"
#include WALK

DEVICE int tile_rows(int list, bool copied) {
  if (list == DECODE_LIST) return DECODE_ROWS;
  return COPIES && copied ? COPIED_ROWS : PREFILL_ROWS;
}

// The rows of an item share their list of `select`, so no item spans two blocks of queries.
constexpr int BLOCK_ROWS = SELECT ? SELECT_QUERIES * GROUP : 1;

DEVICE int items_of(int rows, int most) {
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

DEVICE WorkItem make_item(const ScheduleParams& p, const RequestPlan& plan, u32 index, bool copied) {
  const Request& request = plan.request;
  WorkItem item{request, live_keys(plan.request, plan.positions)};
  cut_rows(item, rows_of(p, request), tile_rows(plan.list, copied), index);

  const Sight sight = sight_of(p.batch, item, plan.positions);
  if constexpr (RANGE) item.live = live_around(sight.any, p.batch, request);
  item.steps = plan.list == DECODE_LIST ? plan_steps<DECODE_KEYS>(p, item, sight)
               : COPIES && copied       ? plan_steps<COPIED_KEYS>(p, item, sight)
                                        : plan_steps<PREFILL_KEYS>(p, item, sight);
  item.splits = 1;
  item.link = plan.link;
  if constexpr (SHARES_KEYS) item.steps.begin += plan.shared_steps;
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
  if (SHARES_KEYS && plan.shared_steps > 0) cost.steps_before = ALWAYS_PARTIAL;
  return cost;
}

// Items move 16 bytes to a lane, as a lane that moved a whole one would take six times as many transactions.
using ItemPiece = Vector<int, 4>;
constexpr int ITEM_PIECES = sizeof(WorkItem) / sizeof(ItemPiece);

struct Cutting {
  RequestRound round;
  WorkItem items[THREADS];  // before they are cut, the search for shared keys works here
};

// Writes `count` items, of which each lane of the warp has staged one.
DEVICE void store_staged(WorkItem* to, const WorkItem* staged, int count) {
  __syncwarp();
  UNROLL for (int first = 0; first < 32 * ITEM_PIECES; first += 32) {
    const int piece = first + threadIdx.x % 32;
    if (piece < count * ITEM_PIECES)
      store(reinterpret_cast<ItemPiece*>(to) + piece, reinterpret_cast<const ItemPiece*>(staged)[piece]);
  }
  __syncwarp();
}

DEVICE void write_wholes(const ScheduleParams& p, Cutting& cutting, int before, int count, bool copied) {
  const int warp_start = threadIdx.x / 32 * 32;
  ROLLED for (int first = warp_start; first < count; first += THREADS) {
    const int i = first + threadIdx.x % 32;
    if (i < count) {
      const int owner = owner_of(cutting.round.first_item, i);
      const RequestPlan& plan = cutting.round.plans[owner];
      const WorkItem item = make_item(p, plan, i - cutting.round.first_item[owner], copied);
      cutting.items[threadIdx.x] = item;
      store(p.costs + before + i, cost_of(item, plan));
    }
    store_staged(p.wholes + before + first, cutting.items + warp_start, count - first);
  }
}

// Fills `p.wholes` and `p.costs`. Items past the capacity are dropped.
DEVICE ItemCount list_wholes(const ScheduleParams& p, int requests, Cutting& cutting, bool copied) {
  RequestRound& round = cutting.round;
  ItemCount count{};
  ROLLED for (int first = 0; first < requests; first += THREADS) {
    const int index = first + threadIdx.x;
    RequestPlan plan = index < requests ? plan_request(p, index) : RequestPlan{};
    if constexpr (SHARES_KEYS)
      share_prefixes(p, plan, min(requests - first, THREADS), reinterpret_cast<Sharing&>(cutting.items), count);
    const int own_items = items_of(rows_of(p, plan.request), tile_rows(plan.list, copied));
    const KeySpan live = live_keys(plan.request, plan.positions);
    const bool is_prefill = plan.list == PREFILL_LIST && own_items > 0;
    const BlockSum items(own_items, round.item_sums);
    const Prefix steps = block_prefix(is_prefill ? tiles_to<PREFILL_KEYS>(live.end - live.begin) : 0, round.step_sums);
    const Prefix wholes = items.finish();
    plan.steps_before = count.prefill_steps + steps.before;
    round.plans[threadIdx.x] = plan;
    round.first_item[threadIdx.x] = wholes.before;
    if constexpr (COPIES) {
      if (copied) count.copied_tiles = list_copies(p, round, count.copied_tiles);
    }
    __syncthreads();

    const int fitting = max(0, min(wholes.total, p.max_wholes - count.wholes));
    write_wholes(p, cutting, count.wholes, fitting, copied);
    count.wholes += fitting;
    count.prefill_steps = min(count.prefill_steps + steps.total, 1 << 30);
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
