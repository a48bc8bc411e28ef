// Whether prefill's keys are copied to the workspace first, which pays if each tile is read often enough.
#pragma once
#include "keys/copied.cuh"
#include "schedule/requests.cuh"

DEVICE int tiles_to_copy(const ScheduleParams& p, const RequestPlan& plan) {
  if (plan.list != PREFILL_LIST || rows_of(p, plan.request) == 0) return 0;
  return CopiedTiles(live_keys(plan.request, plan.positions)).size();
}

// The middle query stands for all. `sums` is shared memory.
DEVICE bool copy_pays(const ScheduleParams& p, int requests, float (&sums)[2][WARPS]) {
  constexpr float LAUNCH_TILES = 128.0f / KV_HEADS;  // that could be copied in the time that the launches take
  if (p.copy_room == 0) return false;
  float tiles = 0, reads = 0;
  ROLLED for (int index = threadIdx.x; index < requests; index += THREADS) {
    const RequestPlan plan = plan_request(p, index);
    const int own = tiles_to_copy(p, plan), middle = causal_position(plan.request, plan.request.q_len / 2);
    const int seen = CopiedTiles(visible_keys(plan.request.kv_len, middle, middle, middle)).size();
    tiles += own;
    reads += static_cast<float>(ceil_div(rows_of(p, plan.request), COPIED_ROWS)) * min(own, seen);
  }
  tiles = block_sum(tiles, sums[0]);
  return block_sum(reads, sums[1]) >= COPY_LEAST_READS * (tiles + LAUNCH_TILES) && tiles <= p.copy_room;
}

// Gives each request of the round its place in the copy, and lists the tiles. Returns how many there are now.
DEVICE int list_copies(const ScheduleParams& p, RequestRound& round, int before) {
  const Prefix tiles = block_prefix(tiles_to_copy(p, round.plans[threadIdx.x]), round.tile_sums);
  if (round.plans[threadIdx.x].list == PREFILL_LIST) round.plans[threadIdx.x].link = before + tiles.before;
  round.first_tile[threadIdx.x] = tiles.before;
  __syncthreads();
  ROLLED for (int i = threadIdx.x; i < tiles.total; i += THREADS) {
    const int owner = owner_of(round.first_tile, i);
    WorkItem tile{round.plans[owner].request, live_keys(round.plans[owner].request, round.plans[owner].positions)};
    tile.steps.origin = CopiedTiles(tile.live).first_key(i - round.first_tile[owner]);
    store(p.copied_tiles + before + i, tile);
  }
  return before + tiles.total;
}
