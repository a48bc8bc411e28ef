// What the first consumer group does to take in a tile. The other groups follow it, and so need not wait themselves.
#pragma once
#include "attention/keys.cuh"
#include "hopper/shared.cuh"

DEVICE void await_tile(const KeyRing& ring) {
  ring.wait_until_full();
  if constexpr (!TMA_LOADER && !FP8_PRODUCTS) fence_async_proxy();
}

// TMA copies whole boxes, so dead keys beside live ones may bring NaN, which a weight of 0 would not cancel.
DEVICE void clear_dead_values(const WorkItem& item, int tile, const KeyRing& ring) {
  const KeySpan live = item.live;
  const int live_keys = max(0, min(live.end - tile * KEYS, KEYS));
  const int first = HIDES_EARLY_KEYS && live.begin > tile * KEYS ? 0 : live_keys;
  const int end = round_up(live_keys, BOX_KEYS);
  if (!TMA_LOADER || first == end) return;

  ring.wait_until_full();
  ROLLED for (int key = first + team() % 16; key < end; key += 16) {
    if (holds(live, tile * KEYS + key)) continue;
    UNROLL for (int byte = 0; byte < 2 * V_DIM; byte += PANEL_WIDTH) {
      store_shared(ring.tile().at(key, byte + 16 * team_member()), Vector<u32, 4>{});
    }
  }
  fence_async_proxy();
  barrier_sync(VALUES_CLEARED, 128);
}
