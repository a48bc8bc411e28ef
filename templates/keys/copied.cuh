// Where a tile lies in the copy of prefill's keys. A request has its sink tokens there, and then its other live tiles.
#pragma once
#include "keys/adjacent.cuh"
#include "keys/positions.cuh"

class CopiedTiles {
 public:
  DEVICE explicit CopiedTiles(const KeySpan& live)
      : skipped(max(0, tile_with<COPIED_KEYS>(max(live.begin, 0)) - SINK_TILES)),
        count(max(1, tiles_to<COPIED_KEYS>(live.end) - skipped)) {}

  DEVICE int size() const { return count; }
  DEVICE int first_key(int place) const { return (place < SINK_TILES ? place : place + skipped) * COPIED_KEYS; }

  // Rows that see no key take a step all the same, for which any tile will do.
  DEVICE int place_of(int key) const {
    const int tile = tile_with<COPIED_KEYS>(key);
    return max(0, min(tile < SINK_TILES ? tile : tile - skipped, count - 1));
  }

 private:
  static constexpr int SINK_TILES = ceil_div(SINK_TOKENS, COPIED_KEYS);
  int skipped, count;
};

// Counts the tiles of all KV heads.
DEVICE int place_in_copy(const WorkItem& item, const AdjacentKeys& step) {
  return (item.link + CopiedTiles(item.live).place_of(step.key(0))) * KV_HEADS + item.kv_head;
}

// The list of what to copy has an item for each tile, with the tile's first key as its origin.
DEVICE AdjacentKeys step_to_copy(const WorkItem& tile) { return {tile.steps.origin, true}; }
