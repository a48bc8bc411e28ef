// A q may have fewer rows than the batch says. Those that it lacks are neither read nor written.
#pragma once
#include "common/types.cuh"
#include "common/work.h"

// How many of an item's rows lie within the first `tokens` of q and out.
DEVICE int rows_held(const WorkItem& item, int tokens) {
  return max(0, min(item.rows, max(tokens - item.request.q_start, 0) * GROUP - item.first_row));
}
