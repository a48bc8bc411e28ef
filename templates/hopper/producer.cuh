// The producer warps draw items and load their tiles, last keys first, in the order that the consumers need them.
#pragma once
#include "attention/draw.cuh"
#include "hopper/load_gather.cuh"    // if GATHER_LOADER
#include "hopper/load_prepared.cuh"  // if PREPARING_LOADER
#include "hopper/load_tma.cuh"       // if TMA_LOADER

DEVICE void produce(const AttentionParams& p, int warp) {
  Loader loader(p);
  Loader::Source values;  // V trails K by one tile
  bool values_pending = false;
  ItemDrawer drawer;
  enter_stream_order(p);
  if (warp == 0) drawer.start(p);

  ROLLED for (u32 drawn = 0;; ++drawn) {
    WorkItem& item = shared().items[drawn % Shared::MAILBOX];
    if (warp == 0) drawer.deliver(p, item);
    barrier_sync(ITEM_DRAWN, LOADERS);
    if (item.rows == 0) break;
    const Steps steps = item.steps;
    const int drawing_step = min(steps.begin + (X & 1 ? 0 : 1), steps.end - 1);  // early enough to hide it, and no earlier

    ROLLED for (int step = steps.end - 1; step >= steps.begin; --step) {
      const Loader::Source keys = Loader::find(item, p.batch.k_table, tile_of(steps, step));
      const Loader::Source next_values = Loader::find(item, p.batch.v_table, tile_of(steps, step));
      if (warp == 0 && step == drawing_step) drawer.take_ticket(p);
      loader.load_keys(keys, step == steps.end - 1);
      if (values_pending) loader.load_values(values);
      if (warp == 0 && step == drawing_step) drawer.look_up(p);
      values = next_values;
      values_pending = !SHARED_KV;
    }
    if (!OVERLAP_ITEMS && values_pending) {
      loader.load_values(values);
      values_pending = false;
    }
  }
  if (OVERLAP_ITEMS && values_pending) loader.load_values(values);
  loader.drain();
  loader.sender.close();
  leave_stream_order(p);
}
