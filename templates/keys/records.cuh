// The lists of steps that a survey leaves in the workspace.
#pragma once
#include "keys/span.cuh"

// A record is twice the first key that its step may show, plus 1 if the step needs a mask.
DEVICE constexpr int record_of(int key, bool needs_mask) { return 2 * key + needs_mask; }

constexpr int NO_KEYS = 2 * MAX_KV_LEN + 1;

// The number of steps, followed by their records.
DEVICE int* step_list(const StepLists& lists, int whole, int list) {
  return lists.data + (i64{whole} * SELECT_LISTS + list) * (lists.room + 1);
}
