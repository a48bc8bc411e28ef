// The stretches of keys that a survey weighs for an item. One that shows a key becomes a record in its list of steps.
#pragma once
#include "common/params.h"
#include "keys/positions.cuh"
#include "keys/selection.cuh"

struct Stretch {
  int begin, end;
};

// With `select`, the tiles of each listed unit. Otherwise all tiles that the built-in masks leave, in runs of 2^shift
// if there are more than the list has room for.
class Stretches {
 public:
  int count, shift = 0;

  DEVICE Stretches(const SurveyParams& p, const WorkItem& item, int list, const KeySpan& seen, bool decode)
      : is_decode(decode), room(p.step_lists.room) {
    if constexpr (SELECT) {
      units = units_of(item.request);
      listed = UnitList::of(p.mask.selected, item.request, first_token(item), list);
      count = listed.length() * parts();
    } else {
      const int first = SINK_TOKENS > 0 && seen.floor < SINK_TOKENS ? seen.floor : seen.begin;
      origin = RANGE || WINDOW_AHEAD > 0 ? start_for(first) : first - first % keys();
      count = ceil_div(max(seen.end - origin, 0), keys());
      while (count > room) count = ceil_div(count, 2), ++shift;
    }
  }

  // Of a stretch that is not cut short.
  DEVICE int length() const { return keys() << shift; }

  DEVICE Stretch at(int n) const {
    if constexpr (SELECT) {
      const int unit = listed.at(n / parts());
      if (unit < 0 || unit >= units) return {};
      const int tile = start_for(unit * SELECT_UNIT) + n % parts() * keys();
      return {max(tile, unit * SELECT_UNIT), min(tile + keys(), (unit + 1) * SELECT_UNIT)};
    }
    return {origin + n * length(), origin + (n + 1) * length()};
  }

 private:
  DEVICE int keys() const { return is_decode ? DECODE_KEYS : PREFILL_KEYS; }
  DEVICE int start_for(int key) const {
    return is_decode ? tile_start<DECODE_KEYS>(key) : tile_start<PREFILL_KEYS>(key);
  }
  DEVICE int parts() const { return room / max(SELECT_COUNT, 1); }

  bool is_decode;
  int room, origin, units;
  UnitList listed;
};
