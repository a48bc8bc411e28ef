// Drawing work items from the scheduler's list, and what an item's rows and steps stand for.
#pragma once
#include "common/params.h"
#include "common/request.cuh"
#include "ptx/launch.cuh"

// The shuffle tells the compiler that a warp agrees on this, so that what follows from it stays in uniform registers.
DEVICE int warp_index() { return __shfl_sync(ALL_LANES, static_cast<int>(threadIdx.x / 32), 0); }

// Precedes all other accesses to global memory. The prefill kernel has waited for everything earlier by the time
// that it lets the decode kernel start, so that one can work beside it.
DEVICE void enter_stream_order(const AttentionParams& p) {
  if (!(DECODE && p.beside)) wait_for_previous_kernel();
  let_next_kernel_start();
}

// The next kernel waits only for this one, which must therefore outlast the prefill kernel.
DEVICE void leave_stream_order(const AttentionParams& p) {
  if (DECODE && p.beside && blockIdx.x == 0 && threadIdx.x == 0) wait_for_previous_kernel();
}

// One warp copies the block's next item to shared memory. A block's first item follows from its index, unless blocks
// start at different times. Later ones go by ticket, to whoever is free first.
DEVICE void draw_item(const AttentionParams& p, WorkItem& item, bool first) {
  const int lane = threadIdx.x % 32;
  const int items = load(&p.list->items);
  const int heads = DECODE ? KV_HEADS : load(&p.list->section_heads);
  const int workers = DECODE ? gridDim.x : load(&p.list->workers);
  const int dealt = DECODE && p.beside ? 0 : workers;
  const int tickets = items * KV_HEADS;

  int ticket = blockIdx.x;
  bool found = ticket < min(workers, tickets);
  if (!first || dealt == 0) {
    if (lane == 0) ticket = dealt < tickets ? dealt + atomicAdd(p.next_ticket, 1) : tickets;
    ticket = __shfl_sync(ALL_LANES, ticket, 0);
    found = ticket < tickets;
  }
  const u32 turn = static_cast<u32>(ticket) / heads;
  const u32 section = DECODE ? 0 : turn / max(items, 1);

  // The list has room for an entry past its end for every block, so this load need not wait for `found`.
  const int* from = reinterpret_cast<const int*>(p.items + (turn - section * items));
  if (lane < static_cast<int>(sizeof(WorkItem) / 4)) reinterpret_cast<int*>(&item)[lane] = load(from + lane);
  __syncwarp();
  if (lane == 0) {
    item.kv_head = section * heads + (ticket - turn * heads);
    if (!found) item.rows = 0;
  }
}

struct QueryRow {
  int token;  // within the request
  int head;
};

// Rows past the item's last repeat it, so that whatever they look up exists.
DEVICE QueryRow query_row(const WorkItem& item, int row) {
  const u32 pair = item.first_row + min(row, item.rows - 1);
  return {static_cast<int>(pair / GROUP), item.kv_head * GROUP + static_cast<int>(pair % GROUP)};
}

DEVICE int tile_of(const Steps& steps, int step) {
  return SINK_TOKENS > 0 && step >= ceil_div(SINK_TOKENS, KEYS) ? step + steps.gap : step;
}

// Whether the built-in masks hide anything in the tile.
DEVICE bool is_edge(const Steps& steps, int tile) {
  return tile >= steps.plain_end || ((WINDOW > 0 || CHUNK > 0) && tile < steps.plain_begin);
}
