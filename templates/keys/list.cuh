// The Walk over the steps that a survey has listed: the units of `select`, or the tiles that a mask leaves.
#pragma once
#include "common/params.h"
#include "keys/adjacent.cuh"
#include "keys/counter.cuh"
#include "keys/positions.cuh"
#include "keys/records.cuh"

// For the scheduler, which learns the real steps from the survey.
template <int TILE_KEYS> DEVICE Steps plan_steps(const ScheduleParams&, const WorkItem&, const Sight&) {
  return {0, 1};
}

// A step belongs to one unit. Where its tile reaches into others, their keys count as dead.
struct Step : AdjacentKeys {
  int unit;

  DEVICE Step from(int index) const { return {AdjacentKeys::from(index), unit}; }

  DEVICE bool is_live(const WorkItem& item, int index) const { return AdjacentKeys::is_live(cut(item), index); }
  DEVICE bool any_live(const WorkItem& item, int index, int n) const {
    return AdjacentKeys::any_live(cut(item), index, n);
  }
  DEVICE int first_dead(const WorkItem& item) const { return AdjacentKeys::first_dead(cut(item)); }
  DEVICE int end_of_live(const WorkItem& item) const { return AdjacentKeys::end_of_live(cut(item)); }

  template <class Bits> DEVICE u32 held_by(const KeySpan& span, int index) const {
    return AdjacentKeys::held_by<Bits>(cut(span), index);
  }

  DEVICE KeySpan cut(const KeySpan& span) const {
    if (SELECT && SELECT_UNIT % KEYS != 0) return narrowed(span, unit * SELECT_UNIT, (unit + 1) * SELECT_UNIT);
    return span;
  }

  DEVICE WorkItem cut(WorkItem item) const {
    item.live = cut(item.live);
    return item;
  }
};

// Records are final once `schedule` lets later kernels start. Each is loaded a step before its use.
struct Walk : StepCounter {
  static constexpr bool DEAD_KEYS_AFTER_FIRST_STEP = true;
  const int* list;
  int record, next;

  // An item has the steps of its longest list, so one of a shorter list may be left with none.
  DEVICE static Walk over(const AttentionParams& p, const WorkItem& item) {
    Walk walk{{item.steps}, step_list(p.step_lists, item.steps.list, own_list(item))};
    const int listed = SELECT_LISTS > 1 ? load_early(walk.list) : walk.steps.end;
    walk.steps.end = max(min(walk.steps.end, listed), walk.steps.begin + 1);
    walk.number = walk.steps.end - 1;
    walk.record = walk.number < listed && item.request.kv_len != OVERRUN ? walk.read(walk.number) : NO_KEYS;
    walk.next = walk.read(walk.number - 1);
    return walk;
  }

  DEVICE int read(int at) const { return load_early(list + 1 + (SELECT ? max(at, 0) : max(at, 0) >> steps.shift)); }

  DEVICE void advance(int count = 1) {
    if (count == 0) return;
    number -= count;
    record = count == 1 ? next : read(number);
    next = read(number - 1);
  }

  DEVICE Step step() const {
    const int key = record >> 1;
    const bool needs_mask = record & 1;
    if constexpr (SELECT) return {{tile_start<KEYS>(key), needs_mask}, key / max(SELECT_UNIT, 1)};
    return {{key + (number & ((1 << steps.shift) - 1)) * KEYS, needs_mask}};
  }
};
