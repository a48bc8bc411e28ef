// One warp draws the block's items from the scheduler's list. A block's first item follows from its index, unless
// blocks start at different times. Later ones go by ticket, to whoever is free first.
#pragma once
#include "attention/item.cuh"

// The list is run through once for each section of KV heads.
struct ListPlace {
  u32 entry, kv_head;

  DEVICE ListPlace(const AttentionParams& p, u32 ticket) {
    const u32 items = max(load(&p.list->items), 1);
    const u32 heads = DECODE ? KV_HEADS : load(&p.list->section_heads);
    const u32 turn = ticket / heads, section = DECODE ? 0 : turn / items;
    entry = turn - section * items;
    kv_head = section * heads + (ticket - turn * heads);
  }
};

// `take_ticket`, `look_up` and `deliver` each start a memory access or need the one before, so that other work can go
// between them.
class ItemDrawer {
 public:
  // The first two at once, for a block's first item.
  DEVICE void start(const AttentionParams& p) {
    if (dealt(p) == 0) take_ticket(p);
    if (dealt(p) > 0) ticket = blockIdx.x < dealt(p) ? blockIdx.x - dealt(p) : tickets(p);
    look_up(p);
  }

  DEVICE void take_ticket(const AttentionParams& p) {
    if (threadIdx.x % 32 == 0) ticket = dealt(p) < tickets(p) ? atomicAdd(p.next_ticket, 1) : 0;
  }

  // The list has room for an entry past its end for every block, so this need not know whether the item exists.
  DEVICE void look_up(const AttentionParams& p) {
    ticket = dealt(p) + __shfl_sync(ALL_LANES, ticket, 0);
    const int* from = reinterpret_cast<const int*>(p.items + ListPlace(p, ticket).entry);
    if (threadIdx.x % 32 < WORDS) word = load(from + threadIdx.x % 32);
  }

  DEVICE void deliver(const AttentionParams& p, WorkItem& item) const {
    if (threadIdx.x % 32 < WORDS) reinterpret_cast<int*>(&item)[threadIdx.x % 32] = word;
    __syncwarp();
    if (threadIdx.x % 32 != 0) return;
    item.kv_head = ListPlace(p, ticket).kv_head;
    if (ticket >= tickets(p)) item.rows = 0;
  }

 private:
  static constexpr u32 WORDS = sizeof(WorkItem) / 4;

  DEVICE static u32 tickets(const AttentionParams& p) { return load(&p.list->items) * KV_HEADS; }

  // The tickets that blocks hold from the start.
  DEVICE static u32 dealt(const AttentionParams& p) {
    if constexpr (DECODE) return p.beside ? 0 : gridDim.x;
    return load(&p.list->workers);
  }

  u32 ticket = 0;
  int word = 0;  // each lane holds one of the item
};
