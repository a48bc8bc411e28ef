// A step whose keys follow one another. An `index` counts from its first key.
#pragma once
#include "keys/span.cuh"

struct AdjacentKeys {
  static constexpr int ALIGNED_RUN = 0;  // keys follow one another within runs of this length; 0 is any
  int first_key;
  bool needs_mask;  // whether any row may not see one of the keys, as is so if one is dead

  DEVICE int key(int index) const { return first_key + index; }

  // The same step, with indices that count from `index`.
  DEVICE AdjacentKeys from(int index) const { return {key(index), needs_mask}; }

  DEVICE bool is_live(const WorkItem& item, int index) const { return holds(item.live, key(index)); }
  DEVICE bool any_live(const WorkItem& item, int index, int n) const { return holds_any(item.live, key(index), n); }

  // The keys before the one index are all live, and those from the other on are all dead.
  DEVICE int first_dead(const WorkItem& item) const {
    if (HIDES_EARLY_KEYS && item.live.begin > first_key) return 0;
    return end_of_live(item);
  }
  DEVICE int end_of_live(const WorkItem& item) const { return max(0, min(item.live.end - first_key, KEYS)); }

  // Which keys from `index` on a span holds. `Bits` says which key each bit stands for, and which are `below` a bound.
  template <class Bits> DEVICE u32 held_by(const KeySpan& span, int index) const {
    return held_keys(span, [&](int bound) { return Bits::below(bound - key(index)); });
  }
};
