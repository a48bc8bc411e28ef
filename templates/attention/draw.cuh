// One warp draws the block's items from the scheduler's list. A block's first item follows from its index, unless
// blocks start at different times. Later ones go by ticket, to whoever is free first.
#pragma once
#include "attention/item.cuh"

DEVICE u32 all_tickets(const AttentionParams& p) { return load(&p.list->items) * KV_HEADS; }

// The tickets that blocks hold from the start.
DEVICE u32 dealt_tickets(const AttentionParams& p) {
  if constexpr (DECODE) return p.beside ? 0 : gridDim.x;
  return load(&p.list->workers);
}

// Lane 0 gets a ticket, counted from the end of the dealt ones. Nothing waits for it until `draw_item`, which would
// not be so with atomicAdd: the compiler shares that among the lanes on the spot.
DEVICE u32 take_ticket(const AttentionParams& p) {
  return threadIdx.x % 32 == 0 && dealt_tickets(p) < all_tickets(p) ? atomicInc(p.next_ticket, 1u << 31) : 0;
}

DEVICE u32 first_ticket(const AttentionParams& p) {
  if (dealt_tickets(p) == 0) return take_ticket(p);
  return blockIdx.x < dealt_tickets(p) ? blockIdx.x - dealt_tickets(p) : all_tickets(p);
}

// Copies the ticket's item to shared memory. The list is run through once for each section of KV heads.
DEVICE void draw_item(const AttentionParams& p, u32 ticket, WorkItem& item) {
  const int lane = threadIdx.x % 32;
  const u32 number = dealt_tickets(p) + __shfl_sync(ALL_LANES, ticket, 0);
  const u32 items = load(&p.list->items);
  const u32 heads = DECODE ? KV_HEADS : load(&p.list->section_heads);
  const u32 turn = number / heads, section = DECODE ? 0 : turn / max(items, 1u);

  // The list has room for an entry past its end for every block, so this load need not wait for `items`.
  const int* from = reinterpret_cast<const int*>(p.items + (turn - section * max(items, 1u)));
  if (lane < static_cast<int>(sizeof(WorkItem) / 4)) reinterpret_cast<int*>(&item)[lane] = load(from + lane);
  __syncwarp();
  if (lane == 0) {
    item.kv_head = section * heads + (number - turn * heads);
    if (number >= items * KV_HEADS) item.rows = 0;
  }
}
