// The Walk over the caller's own list. Its units, laid end to end, are a row of slots, and a step has KEYS of those.
#pragma once
#include "common/params.h"
#include "keys/counter.cuh"
#include "keys/positions.cuh"
#include "keys/selection.cuh"

constexpr int SLOTS = SELECT_COUNT * SELECT_UNIT;

// For the scheduler, which must take every list for full.
template <int TILE_KEYS> DEVICE Steps plan_steps(const ScheduleParams&, const WorkItem&, const Sight& sight) {
  Steps steps{0, ceil_div(SLOTS, TILE_KEYS)};
  steps.plain_begin = sight.all.begin;
  steps.plain_end = sight.all.end;
  return steps;
}

// What the drawing warp finds out about a list. It goes in the two fields of `Steps` that a survey would use.
struct ListNotes {
  int entries;
  u32 plain_steps;  // a bit for each run of steps that needs no mask

  DEVICE static ListNotes of(const Steps& steps) { return {steps.list, static_cast<u32>(steps.shift)}; }

  DEVICE void write(Steps& steps) const {
    steps.list = entries;
    steps.shift = plain_steps;
  }
};

struct Slots {
  UnitList list;

  DEVICE int key(u32 slot) const { return key_in(unit_of(slot), slot); }

  DEVICE u32 unit_of(u32 slot) const {
    const int index = slot / SELECT_UNIT;
    return index < list.length() ? list.at(index) : -1;
  }

  // A slot with no valid entry gives a key that no request has.
  DEVICE static int key_in(u32 unit, u32 slot) {
    return unit < ceil_div(MAX_KV_LEN, SELECT_UNIT) ? unit * SELECT_UNIT + slot % SELECT_UNIT : MAX_KV_LEN;
  }

  // Whether the slots from `begin` to `end - 1` are sure to need no mask. Most lists are so and lie densely in memory,
  // so a warp first asks only this, which takes few instructions.
  DEVICE bool are_plain(int begin, int end, const Steps& steps) const {
    using Four = Vector<u32, 4>;
    constexpr int BATCH = SELECT_COUNT < 1024 ? ceil_div(SELECT_COUNT, 128) : 8;
    const int first = begin / SELECT_UNIT / 4, last = (end - 1) / SELECT_UNIT / 4, lane = threadIdx.x % 32;
    const bool dense = list.stride == sizeof(int) && reinterpret_cast<u64>(list.entries) % sizeof(Four) == 0;
    if (!dense || begin >= end || 4 * last + 4 > list.length()) return false;
    u32 lowest = ~0u, highest = 0;
    ROLLED for (int start = first; start <= last; start += 32 * BATCH) {
      UNROLL for (int i = 0; i < BATCH; ++i) {
        const Four four = load(reinterpret_cast<const Four*>(list.entries) + min(start + lane + 32 * i, last));
        UNROLL for (const u32 unit : four.at) lowest = min(lowest, unit), highest = max(highest, unit);
      }
    }
    return __all_sync(ALL_LANES, i64{lowest} * SELECT_UNIT >= steps.plain_begin &&
                                     (highest + i64{1}) * SELECT_UNIT <= steps.plain_end);
  }
};

struct Step {
  static constexpr int ALIGNED_RUN = SELECT_UNIT;
  Slots slots;
  int first_slot;
  bool needs_mask;

  DEVICE int key(int index) const { return slots.key(first_slot + index); }
  DEVICE u32 unit_of(int index) const { return slots.unit_of(first_slot + index); }
  DEVICE int key_in(u32 unit, int index) const { return Slots::key_in(unit, first_slot + index); }
  DEVICE Step from(int index) const { return {slots, first_slot + index, needs_mask}; }

  template <class Bits> DEVICE u32 held_by(const KeySpan& span, int index) const {
    if (!needs_mask) return ~0u >> (32 - Bits::COUNT);
    u32 bits = 0;
    _Pragma("unroll 4") for (int bit = 0; bit < Bits::COUNT; ++bit) {
      bits |= u32{holds(span, key(index + Bits::index_of_bit(bit)))} << bit;
    }
    return bits;
  }
};

struct Walk : StepCounter {
  static constexpr bool DEAD_KEYS_AFTER_FIRST_STEP = true;
  static constexpr int STEPS_FOR_BIT = ceil_div(SLOTS, 32 * KEYS);  // of `plain_steps`
  Slots slots;

  // Brings an item's list to the L2 cache.
  DEVICE static void ask_for_list(const AttentionParams& p, const WorkItem& item) {
    const Selection& selected = p.mask.selected;
    const u32 row = UnitList::row_of(item.request, first_token(item));
    if (row >= static_cast<u32>(selected.rows)) return;
    if (selected.lens.data) prefetch(address(selected.lens, item.request.index, row, own_list(item)));
    const char* entries = UnitList::start(selected, item.request, first_token(item), own_list(item));
    ROLLED for (int index = threadIdx.x % 32 * 16; index < SELECT_COUNT; index += 512) {
      prefetch(entries + index * selected.stride);
    }
  }

  // The warp that draws an item reads its part of the list. It drops the steps at both ends that have no live key,
  // and notes those that need no mask.
  DEVICE static void fit_to_list(const AttentionParams& p, WorkItem& item) {
    constexpr int RUN = gcd(SELECT_UNIT, KEYS);
    const Slots slots{UnitList::of(p.mask.selected, item.request, first_token(item), own_list(item))};
    Steps steps = item.steps;
    const KeySpan live = item.live;
    const int end = min(steps.end * KEYS, round_up(slots.list.length() * SELECT_UNIT, KEYS));
    const int whole_steps = min(end, slots.list.length() * SELECT_UNIT) / KEYS;
    const bool plain = slots.are_plain(steps.begin * KEYS, whole_steps * KEYS, steps);
    int first = plain ? steps.begin : steps.end, last = plain ? whole_steps - 1 : -1;
    u32 masked = 0;
    const int begin = (plain ? whole_steps : steps.begin) * KEYS;
    _Pragma("unroll 8") for (int slot = begin + threadIdx.x % 32 * RUN; slot < end; slot += 32 * RUN) {
      const int key = slots.key(slot), number = tile_with<KEYS>(slot);
      if (holds_any(live, key, RUN)) first = min(first, number), last = number;
      if (key < steps.plain_begin || key + RUN > steps.plain_end) masked |= 1u << number / STEPS_FOR_BIT;
    }
    last = __reduce_max_sync(ALL_LANES, last);
    first = __reduce_min_sync(ALL_LANES, first);
    masked = __reduce_or_sync(ALL_LANES, masked);
    __syncwarp();  // every lane has read the item
    if (threadIdx.x % 32 != 0) return;
    item.steps.begin = last < 0 ? 0 : first;
    item.steps.end = max(last, 0) + 1;
    const ListNotes notes = last < 0 ? ListNotes{} : ListNotes{slots.list.length(), ~masked};
    notes.write(item.steps);
  }

  DEVICE static Walk over(const AttentionParams& p, const WorkItem& item) {
    const char* entries = UnitList::start(p.mask.selected, item.request, first_token(item), own_list(item));
    return {{item.steps, item.steps.end - 1}, {{entries, p.mask.selected.stride, ListNotes::of(item.steps).entries}}};
  }

  DEVICE Step step() const {
    return {slots, number * KEYS, (ListNotes::of(steps).plain_steps >> number / STEPS_FOR_BIT & 1) == 0};
  }
};
