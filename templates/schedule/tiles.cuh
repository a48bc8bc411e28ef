// Step 1: cut each request's query rows into tiles, and find the key tiles that each of them can see.
#pragma once
#include "common/params.h"
#include "schedule/block.cuh"
#include "schedule/positions.cuh"

DEVICE int tile_rows(int list) { return list == DECODE_LIST ? DECODE_ROWS : PREFILL_ROWS; }
DEVICE int in_key_tiles(int list, u32 key) { return list == DECODE_LIST ? key / DECODE_KEYS : key / PREFILL_KEYS; }
DEVICE int key_tiles_to(int list, int end) {
  return in_key_tiles(list, max(end, 0) + (list == DECODE_LIST ? DECODE_KEYS : PREFILL_KEYS) - 1);
}

struct RequestPlan {
  Request request;
  PositionRange positions;
  int list;
  int steps_before;
};

// The block works on as many requests at a time as it has threads.
struct RequestRound {
  RequestPlan plans[THREADS];
  int first_tile[THREADS];
  int tile_sums[WARPS], step_sums[WARPS];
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

// Rows that no q within the capacity can have get no tiles, so they take none from other requests.
DEVICE int rows_of(const ScheduleParams& p, const Request& request) {
  return min(request.q_len, max(p.most_tokens - max(request.q_start, 0), 0)) * GROUP;
}

// Rows that see no key get one step all the same, in which everything is masked.
DEVICE void set_steps(WorkItem& tile, int list, const KeySpan& any) {
  const int first = in_key_tiles(list, any.begin), end = key_tiles_to(list, any.end);
  tile.steps.begin = first;
  if (SINK_TOKENS > 0 && any.floor < SINK_TOKENS) {
    tile.steps.begin = in_key_tiles(list, any.floor);
    tile.steps.gap = max(0, min(first, end) - key_tiles_to(list, SINK_TOKENS));
  }
  tile.steps.end = max(end - tile.steps.gap, tile.steps.begin + 1);
}

DEVICE WorkItem make_tile(const ScheduleParams& p, const RequestPlan& plan, u32 index) {
  const Request& request = plan.request;
  WorkItem tile{request, live_keys(plan.request, plan.positions)};
  const int rows = rows_of(p, request);
  // Bad lengths can overflow the sums that `index` comes from, so it is held within the request.
  tile.first_row = min(index, static_cast<u32>(rows) / tile_rows(plan.list)) * tile_rows(plan.list);
  tile.rows = min(tile_rows(plan.list), rows - tile.first_row);

  const int first = causal_position(request, tile.first_row / GROUP);
  const int last = causal_position(request, (tile.first_row + tile.rows - 1) / GROUP);
  const PositionRange range = has_own_positions(p.batch) ? plan.positions : PositionRange{first, last};
  set_steps(tile, plan.list, visible_keys(request.kv_len, range.least, range.most, last));

  const KeySpan all = visible_keys(request.kv_len, range.most, range.least, first);
  tile.steps.plain_begin = key_tiles_to(plan.list, all.begin);
  tile.steps.plain_end = in_key_tiles(plan.list, max(all.end, 0));
  return tile;
}

// The request that a tile of the round belongs to.
DEVICE int owner_of(const RequestRound& round, int tile) {
  int owner = 0;
  UNROLL for (int half = THREADS / 2; half > 0; half /= 2) {
    if (round.first_tile[owner + half] <= tile) owner += half;
  }
  return owner;
}

struct TileCount {
  int tiles = 0;
  int prefill_steps = 0;  // the live keys of all prefill requests, in tiles
};

// Fills `p.tiles` and `p.costs`. Tiles past the capacity are dropped.
DEVICE TileCount list_tiles(const ScheduleParams& p, int requests, RequestRound& round) {
  TileCount count;
  ROLLED for (int first = 0; first < requests; first += THREADS) {
    const int index = first + threadIdx.x;
    RequestPlan plan = index < requests ? plan_request(p, index) : RequestPlan{};
    const int own_tiles = ceil_div(rows_of(p, plan.request), tile_rows(plan.list));
    const KeySpan live = live_keys(plan.request, plan.positions);
    const bool is_prefill = plan.list == PREFILL_LIST && own_tiles > 0;
    const Prefix tiles = block_prefix(own_tiles, round.tile_sums);
    const Prefix steps =
        block_prefix(is_prefill ? key_tiles_to(PREFILL_LIST, live.end - live.begin) : 0, round.step_sums);
    plan.steps_before = count.prefill_steps + steps.before;
    round.plans[threadIdx.x] = plan;
    round.first_tile[threadIdx.x] = tiles.before;
    __syncthreads();

    const int fitting = max(0, min(tiles.total, p.max_tiles - count.tiles));
    ROLLED for (int i = threadIdx.x; i < fitting; i += THREADS) {
      const int owner = owner_of(round, i);
      const RequestPlan& owners = round.plans[owner];
      const WorkItem tile = make_tile(p, owners, i - round.first_tile[owner]);
      store(p.tiles + count.tiles + i, tile);
      store(p.costs + count.tiles + i,
            {owners.list, tile.steps.end - tile.steps.begin, tile.rows, owners.steps_before});
    }
    count = {count.tiles + fitting, min(count.prefill_steps + steps.total, 1 << 30)};
    __syncthreads();
  }
  return count;
}
