// Walks over an item's tiles, K and V in turn and last keys first. The pages of each are looked up before the
// copies of the one before start, because a load that follows them would also come back after them.
#pragma once
#include "attention/paging.cuh"

class TileCursor {
 public:
  DEVICE TileCursor(const AttentionParams& params, const WorkItem& own_item)
      : p(params), item(own_item), step(item.steps.end - 1) {
    find(true);
  }

  DEVICE static constexpr bool is_keys(int turn) { return SHARED_KV || turn % 2 == 0; }

  // Commits one group of copies: those that `start(source)` makes, or none after the last tile.
  template <class Start>
  DEVICE void fetch(bool keys, Start start) {
    const TileSource own = source;
    const bool remains = step >= item.steps.begin;
    if (SHARED_KV || !keys) --step;
    find(SHARED_KV || !keys);
    if (remains) start(own);
    commit_copies();
  }

 private:
  DEVICE void find(bool keys) {
    if (step < item.steps.begin) return;
    source = locate(item, keys ? p.batch.k_table : p.batch.v_table, tile_of(item.steps, step));
  }

  const AttentionParams& p;
  const WorkItem& item;
  int step;
  TileSource source;
};
