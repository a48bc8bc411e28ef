// The producer for gathered lists. A key is found by two loads in a row, of its entry and of its page, and a new item
// by several more. Each starts a step before its result is needed.
#pragma once
#include "attention/stream_order.cuh"
#include "hopper/empty_items.cuh"
#include LOADER
#include WALK

// Goes ahead through an item's steps, and stays at the last.
class Scout {
 public:
  DEVICE explicit Scout(const Walk& start) : walk(start) { read_entry(); }

  DEVICE TileSource find_next(const AttentionParams& p, const WorkItem& item) {
    const Step step = walk.step();
    const TileSource found = TileSource::find(item, step, p.batch.k_table, step.key_in(unit, TileSource::own_index()));
    walk.advance(min(walk.steps_left(), 1));
    read_entry();
    return found;
  }

 private:
  DEVICE void read_entry() { unit = walk.step().unit_of(TileSource::own_index()); }

  Walk walk;
  u32 unit;
};

template <class AnyLoader> DEVICE void load_keys(AnyLoader& loader, const TileSource& keys, const TileSource& next) {
  if constexpr (WIDENS_IN_PLACE) {
    loader.load_keys(keys, next);
  } else {
    loader.load_keys(keys);
  }
}

DEVICE void produce(const AttentionParams& p, int warp) {
  Loader loader(p);
  auto& mailbox = shared().mailbox;
  enter_stream_order(p);

  u32 drawn = 0;
  ROLLED for (; exists(mailbox[drawn]); ++drawn) {
    const WorkItem item = mailbox[drawn];
    Walk walk = Walk::over(p, item);
    Scout scout(walk);
    u32 ticket = 0;
    if (warp == 0 && walk.steps_left() < 3) ticket = take_ticket(p, mailbox.deck);
    loader.open_item();
    TileSource keys = scout.find_next(p, item), values;

    ROLLED for (; !walk.done(); walk.advance()) {
      if (warp == 0 && walk.steps_left() == 3) ticket = take_ticket(p, mailbox.deck);
      const TileSource next_keys = scout.find_next(p, item);
      load_keys(loader, keys, next_keys);
      if constexpr (!SHARED_KV) {
        if (!walk.is_first()) loader.load_values(values);  // V trails K by one step
        values = keys;
        if (has_own_v_table(p.batch)) values.page = TileSource::find(item, walk.step(), p.batch.v_table).page;
      }
      keys = next_keys;
      if (warp == 0 && walk.steps_left() == (walk.is_first() && walk.is_last() ? 0 : 1)) {
        draw_item(p, mailbox.deck, ticket, mailbox[drawn + 1], false);
        if (exists(mailbox[drawn + 1])) Walk::ask_for_list(p, mailbox[drawn + 1]);
      }
    }
    if (!SHARED_KV) loader.load_values(values);
    if (warp == 0 && exists(mailbox[drawn + 1])) Walk::fit_to_list(p, mailbox[drawn + 1]);
    if constexpr (CLEARS_EMPTY_ITEMS) clear_empty_item(p, warp, drawn);
    barrier_sync(ITEM_DRAWN, LOADERS);
  }
  loader.drain();
  loader.sender.close();
  if constexpr (CLEARS_EMPTY_ITEMS) clear_empty_items_from(p, warp, drawn);
  if constexpr (DECODE) leave_stream_order(p);
}
