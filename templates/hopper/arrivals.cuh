// The first consumer group takes in each tile. The others follow, and need not wait.
#pragma once
#include "hopper/dead_rows.cuh"
#include "hopper/shared.cuh"
#include LOADER
#include WALK

DEVICE void await_tile(const KeyRing& ring) {
  ring.wait_until_full();
  if constexpr (!Loader::FENCES) fence_async_proxy();
}

DEVICE void clear_dead_values(const WorkItem& item, const Step& step, const KeyRing& ring) {
  if constexpr (Loader::LEAVES_DEAD_KEYS) {
    const int first = step.first_dead(item), end = round_up(step.end_of_live(item), BOX_KEYS);  // later boxes are 0
    if (first == end) return;
    ring.wait_until_full();
    clear_dead_rows<16>(ring.tile(), first, end, [&](int index) { return step.is_live(item, index); });
    barrier_sync(VALUES_CLEARED, 128);
  }
}
