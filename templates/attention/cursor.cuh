// Goes ahead through an item's tiles, K and then V of each step. The pages of each are looked up before the
// copies of the one before start, because a load that follows them would also come back after them.
#pragma once
#include "attention/paging.cuh"

class TileCursor {
 public:
  DEVICE TileCursor(const AttentionParams& params, const WorkItem& own_item)
      : p(params), item(own_item), walk(Walk::over(p, item)) {
    find_keys();
  }

  // Whether the n-th tile is one of K.
  DEVICE static constexpr bool is_keys(int n) { return SHARED_KV || n % 2 == 0; }

  // Commits one group of copies: those that `start(source)` makes, or none after the last tile.
  template <class Start> DEVICE void fetch(bool keys, Start start) {
    const TileSource own = source;
    const bool remains = !walk.done();
    if (SHARED_KV || !keys) {
      walk.advance();
      find_keys();
    } else if (has_own_v_table(p.batch) & remains) {
      source.page = TileSource::find(item, walk.step(), p.batch.v_table).page;
    }
    if (remains) start(own);
    commit_copies();
  }

 private:
  DEVICE void find_keys() {
    if (!walk.done()) source = TileSource::find(item, walk.step(), p.batch.k_table);
  }

  const AttentionParams& p;
  const WorkItem& item;
  Walk walk;
  TileSource source;
};
