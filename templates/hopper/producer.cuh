// The producer warps draw items, and load their tiles as the consumers need them.
#pragma once
#include "attention/stream_order.cuh"
#include "hopper/empty_items.cuh"
#include LOADER
#include WALK

DEVICE void produce(const AttentionParams& p, int warp) {
  using Source = Loader::Source;
  Loader loader(p);
  auto& mailbox = shared().mailbox;

  u32 drawn = 0;
  ROLLED for (; exists(mailbox[drawn]); ++drawn) {
    const WorkItem item = mailbox[drawn];
    Walk walk = Walk::over(p, item);
    Source keys = Source::find<true>(item, walk.step(), p.batch.k_table), values;
    if (drawn == 0) enter_stream_order(p);

    // Pages are looked up a step ahead, and so is the next ticket. Taking that any earlier would spoil the balance.
    u32 ticket = 0;
    if (warp == 0 && walk.is_last()) ticket = take_ticket(p, mailbox.deck);
    loader.open_item();

    ROLLED for (; !walk.done(); walk.advance()) {
      if (warp == 0 && walk.steps_left() == 1) ticket = take_ticket(p, mailbox.deck);
      Walk ahead = walk;
      ahead.advance(min(walk.steps_left(), 1));
      const Source next_keys = Source::find(item, ahead.step(), p.batch.k_table);
      loader.load_keys(keys);
      if constexpr (!SHARED_KV) {
        if (VALUES_TRAIL && !walk.is_first()) loader.load_values(values);  // V trails K by one step
        values = keys;
        if (has_own_v_table(p.batch)) values.page = Source::find(item, walk.step(), p.batch.v_table).page;
        if constexpr (!VALUES_TRAIL) loader.load_values(values);
      }
      keys = next_keys;
    }
    if (!SHARED_KV && VALUES_TRAIL) loader.load_values(values);
    if (warp == 0) draw_item(p, mailbox.deck, ticket, mailbox[drawn + 1]);
    if constexpr (CLEARS_EMPTY_ITEMS) clear_empty_item(p, warp, drawn);
    barrier_sync(ITEM_DRAWN, LOADERS);
  }
  loader.drain();
  loader.sender.close();
  if constexpr (CLEARS_EMPTY_ITEMS) clear_empty_items_from(p, warp, drawn);
  if constexpr (DECODE) leave_stream_order(p);
}
