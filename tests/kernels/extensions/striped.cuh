// The Walk over every other stripe of keys: 0 to 127, 256 to 383 and so on.
#pragma once
#include "common/params.h"
#include "keys/adjacent.cuh"
#include "keys/counter.cuh"
#include "keys/positions.cuh"

constexpr int STRIPE = 128;

template <int TILE_KEYS> DEVICE Steps plan_steps(const ScheduleParams&, const WorkItem&, const Sight& sight) {
  static_assert(STRIPE % TILE_KEYS == 0 && !HIDES_EARLY_KEYS);
  constexpr int RUN = STRIPE / TILE_KEYS;
  const int tiles = max(tiles_to<TILE_KEYS>(sight.any.end), 1);
  Steps steps{0, tiles / (2 * RUN) * RUN + min(tiles % (2 * RUN), RUN)};
  steps.plain_end = tile_with<TILE_KEYS>(max(sight.all.end, 0));
  return steps;
}

using Step = AdjacentKeys;

struct Walk : StepCounter {
  static constexpr bool DEAD_KEYS_AFTER_FIRST_STEP = false;

  DEVICE static Walk over(const AttentionParams&, const WorkItem& item) { return {{item.steps, item.steps.end - 1}}; }

  DEVICE Step step() const {
    constexpr int RUN = STRIPE / KEYS;
    const int tile = number + number / RUN * RUN;
    return {tile * KEYS, tile >= steps.plain_end};
  }
};
