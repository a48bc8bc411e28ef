// The producer warps draw items and load their tiles, last keys first, in the order that the consumers need them.
#pragma once
#include "attention/stream_order.cuh"
#include "hopper/load_gather.cuh"    // if GATHER_LOADER
#include "hopper/load_prepared.cuh"  // if PREPARING_LOADER
#include "hopper/load_tma.cuh"       // if TMA_LOADER

DEVICE void produce(const AttentionParams& p, int warp) {
  Loader loader(p);
  auto& mailbox = shared().mailbox;

  ROLLED for (u32 drawn = 0; exists(mailbox[drawn]); ++drawn) {
    const WorkItem item = mailbox[drawn];
    const Steps steps = item.steps;
    Loader::Source keys = Loader::find<true>(item, p.batch.k_table, tile_of(steps, steps.end - 1)), values;
    if (drawn == 0) enter_stream_order(p);

    // Pages are looked up a step ahead, and so is the next ticket. Taking that any earlier would spoil the balance.
    u32 ticket = 0;
    const auto take_ticket_if_last = [&](int step) {
      if (warp == 0 && step == steps.begin) ticket = take_ticket(p, mailbox.deck);
    };
    take_ticket_if_last(steps.end - 1);
    loader.open_item();

    ROLLED for (int step = steps.end - 1; step >= steps.begin; --step) {
      const Loader::Source next_values = Loader::find(item, p.batch.v_table, tile_of(steps, step));
      take_ticket_if_last(step - 1);
      const Loader::Source next_keys = Loader::find(item, p.batch.k_table, tile_of(steps, max(step - 1, steps.begin)));
      loader.load_keys(keys);
      if (!SHARED_KV && step < steps.end - 1) loader.load_values(values);  // V trails K by one tile
      keys = next_keys;
      values = next_values;
    }
    if (!SHARED_KV) loader.load_values(values);
    if (warp == 0) draw_item(p, mailbox.deck, ticket, mailbox[drawn + 1]);
    barrier_sync(ITEM_DRAWN, LOADERS);
  }
  loader.drain();
  loader.sender.close();
  leave_stream_order(p);
}
