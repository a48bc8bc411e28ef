// The Walk over a span of keys, last keys first, and then over any sink tokens.
#pragma once
#include "common/params.h"
#include "keys/adjacent.cuh"
#include "keys/counter.cuh"
#include "keys/positions.cuh"

// A short span takes a step less if its tiles start where it does.
constexpr bool SHIFTS_TILES = (RANGE || WINDOW_AHEAD > 0) && SINK_TOKENS == 0;

// Within a document or a padded prompt, all queries have one range, which an item's rows need not wait to load. It goes
// in the fields that only a survey uses, with an end of -1 if the ranges differ.
DEVICE void note_common_range(Steps& steps, const BatchParams& batch, const WorkItem& item) {
  const OwnRange common = OwnRange::of(batch, item.request, first_token(item));
  bool differs = false;
  _Pragma("unroll 8") for (int token = first_token(item) + 1; token <= last_token(item); ++token) {
    const OwnRange own = OwnRange::of(batch, item.request, token);
    differs |= own.first != common.first || own.end != common.end;
  }
  steps.list = common.first;
  steps.shift = differs ? -1 : common.end;
}

// For the scheduler. Rows that see no key get one step all the same, in which everything is masked.
template <int TILE_KEYS> DEVICE Steps plan_steps(const ScheduleParams& p, const WorkItem& item, const Sight& sight) {
  const int origin = SHIFTS_TILES ? tile_start<TILE_KEYS>(sight.any.begin) % TILE_KEYS : 0;
  const int first = tile_with<TILE_KEYS>(sight.any.begin - origin), end = tiles_to<TILE_KEYS>(sight.any.end - origin);
  Steps steps{first, 0, origin};
  if (SINK_TOKENS > 0 && sight.any.floor < SINK_TOKENS) {
    steps.begin = tile_with<TILE_KEYS>(sight.any.floor);
    steps.gap = max(0, min(first, end) - tiles_to<TILE_KEYS>(SINK_TOKENS));
  }
  steps.end = max(end - steps.gap, steps.begin + 1);
  steps.plain_begin = tiles_to<TILE_KEYS>(sight.all.begin - origin);
  steps.plain_end = tile_with<TILE_KEYS>(max(sight.all.end - origin, 0));
  if constexpr (RANGE) note_common_range(steps, p.batch, item);
  return steps;
}

using Step = AdjacentKeys;

struct Walk : StepCounter {
  static constexpr bool DEAD_KEYS_AFTER_FIRST_STEP = HIDES_EARLY_KEYS;

  DEVICE static Walk over(const AttentionParams&, const WorkItem& item) { return {{item.steps, item.steps.end - 1}}; }

  DEVICE static OwnRange range_of(const BatchParams& batch, const WorkItem& item, int token) {
    const OwnRange common{item.steps.list, item.steps.shift};
    return common.end >= 0 ? common : OwnRange::of(batch, item.request, token);
  }

  DEVICE Step step() const {
    int tile = number;
    if (SINK_TOKENS > 0 && number >= ceil_div(SINK_TOKENS, KEYS)) tile += steps.gap;
    const bool needs_mask = tile >= steps.plain_end || (HIDES_EARLY_KEYS && tile < steps.plain_begin);
    if constexpr (SHIFTS_TILES) return {steps.origin + tile * KEYS, needs_mask};
    return {tile * KEYS, needs_mask};
  }
};
