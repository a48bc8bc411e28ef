// Every Walk counts an item's steps alike, from the highest number down.
#pragma once
#include "common/types.cuh"
#include "common/work.h"
#include "keys/query.cuh"

// For an item that must read no key: one step, in which everything is masked.
DEVICE void overrun(WorkItem& item) {
  item.request.kv_len = OVERRUN;
  item.live = {};
  item.steps = {0, 1};
}

// Which of its queries' lists of `select` an item follows.
DEVICE int own_list(const WorkItem& item) { return SELECT_LISTS > 1 ? item.kv_head : 0; }

struct StepCounter {
  HeldSteps steps;
  int number;

  // Only a Walk that reads the caller's list has more to do when its item is drawn.
  template <class Params> DEVICE static void fit_to_list(const Params&, WorkItem&) {}

  DEVICE static OwnRange range_of(const BatchParams& batch, const WorkItem& item, int token) {
    return OwnRange::of(batch, item.request, token);
  }

  DEVICE bool done() const { return number < steps.begin; }
  DEVICE bool is_first() const { return number == steps.end - 1; }
  DEVICE bool is_last() const { return number == steps.begin; }
  DEVICE int steps_left() const { return number - steps.begin; }
  DEVICE void advance(int count = 1) { number -= count; }
};
