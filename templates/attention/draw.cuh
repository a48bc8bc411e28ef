// One warp draws the block's items from the scheduler's list. A block's first item follows from its index, unless
// blocks start at different times. Later ones go by ticket, to whoever is free first.
#pragma once
#include "attention/item.cuh"
#include "keys/counter.cuh"
#include "ptx/launch.cuh"
#include WALK

// The list is run through once for each section of KV heads.
struct Deck {
  u32 items, section_heads;
  u32 dealt;                // the tickets that blocks hold from the start
  int chained, chain_head;  // the entry and the KV head of the split that must follow the last one, or 0
};

// The part of shared memory that holds the last SLOTS items drawn.
template <int SLOTS> struct Mailbox {
  WorkItem items[SLOTS];
  Deck deck;

  DEVICE WorkItem& operator[](u32 drawn) { return items[drawn % SLOTS]; }
};

// Lane 0 gets a ticket, counted from the end of the dealt ones. Nothing waits for it until `draw_item`, which would
// not be so with atomicAdd: the compiler shares that among the lanes on the spot.
DEVICE u32 take_ticket(const AttentionParams& p, const Deck deck) {
  if (BATCH_INVARIANT && deck.chained > 0) return 0;
  return threadIdx.x % 32 == 0 && deck.dealt < deck.items * KV_HEADS ? atomicInc(p.next_ticket, 1u << 31) : 0;
}

// Takes from an item the rows that q lacks, and its keys if they reach past an unpaged cache or the bias.
DEVICE void fit_to_tensors(const AttentionParams& p, WorkItem& item) {
  if (!SHARES_KEYS || !is_shared(item)) item.rows = rows_held(item, p.sizes.tokens);
  if constexpr (PAGE_SIZE == 0) {
    const Request& request = item.request;
    const bool starts_inside = request.kv_start >= 0 && static_cast<u32>(request.kv_outer) < p.k.pages;
    if (request.kv_len != 0 && !(starts_inside && request.kv_len <= p.sizes.kv_rows - request.kv_start)) overrun(item);
  }
  if (BIAS && (item.request.q_len > p.bias.tokens || item.request.kv_len > p.bias.keys)) overrun(item);
}

DEVICE void wait_for_inputs(const AttentionParams& p) {
  if constexpr (DECODE) {
    // The prefill kernel has waited for everything earlier by the time that it lets this one start beside it.
    if (!p.beside) wait_for_previous_kernel();
  } else {
    wait_for_previous_kernel();
  }
}

// Copies the ticket's item to shared memory. Unless it `fits`, a list of `select` is left for the caller to read.
DEVICE void draw_item(const AttentionParams& p, Deck& own_deck, u32 ticket, WorkItem& item, bool fits = true) {
  const Deck deck = own_deck;
  const int lane = threadIdx.x % 32;
  const u32 number = deck.dealt + __shfl_sync(ALL_LANES, ticket, 0);
  const u32 heads = DECODE ? KV_HEADS : deck.section_heads;
  const u32 place = number / heads;
  const u32 section = DECODE ? 0 : place / max(deck.items, 1u);

  // The list has room for an entry past its end for every block, so this load need not wait for `deck.items`.
  const int* from = reinterpret_cast<const int*>(p.items + (place - section * max(deck.items, 1u)));
  if (BATCH_INVARIANT && deck.chained > 0) from = reinterpret_cast<const int*>(p.items + deck.chained);
  if (lane < static_cast<int>(sizeof(WorkItem) / 4)) reinterpret_cast<int*>(&item)[lane] = load_early(from + lane);
  __syncwarp();
  if (lane == 0) {
    item.kv_head = section * heads + (number - place * heads);
    if (BATCH_INVARIANT && deck.chained > 0) item.kv_head = deck.chain_head;
    fit_to_tensors(p, item);
    if (number >= deck.items * KV_HEADS && !(BATCH_INVARIANT && deck.chained > 0)) item.rows = NO_MORE_WORK;
    if constexpr (BATCH_INVARIANT) own_deck.chained = item.link, own_deck.chain_head = item.kv_head;
  }
  if constexpr (INDEXED) {
    __syncwarp();
    if (!fits || !exists(item)) return;
    wait_for_inputs(p);
    Walk::fit_to_list(p, item);
  }
}

// This waits for the previous kernel only to read a list of `select`.
template <int SLOTS> DEVICE void draw_first_item(const AttentionParams& p, Mailbox<SLOTS>& mailbox) {
  Deck deck{};
  if constexpr (DECODE) {
    // A block that works beside the previous kernel never will wait for it, so it acquires instead.
    const u32 items = p.beside ? load_acquiring(&p.list->items) : load_early(&p.list->items);
    deck = {items, KV_HEADS, p.beside ? 0 : gridDim.x};
    draw_item(p, deck, p.beside ? take_ticket(p, deck) : blockIdx.x - deck.dealt, mailbox[0]);
  } else {
    deck.items = load_early(&p.list->items);
    deck.section_heads = load_early(&p.list->section_heads);
    deck.dealt = load_early(&p.list->workers);
    draw_item(p, deck, blockIdx.x < deck.dealt ? blockIdx.x - deck.dealt : deck.items * KV_HEADS, mailbox[0]);
  }
  if (threadIdx.x % 32 == 0) mailbox.deck = deck;
}
