// Second, decide how finely to split keys. Each warp estimates the time of one list under one rule.
#pragma once
#include "schedule/items.cuh"

constexpr int CANDIDATES = WARPS / LISTS;

// A whole item is cut into splits of at most `steps` steps, but into no more than `most`.
struct SplitRule {
  int steps, most;

  DEVICE int splits(const ItemCost& cost) const {
    if (CLEARS_EMPTY_ITEMS && cost.steps == 0) return 0;
    if (BATCH_INVARIANT && cost.rows > INVARIANT_TOKENS * GROUP) return 1;
    return cost.steps <= steps ? 1 : min(most, ceil_div(cost.steps, steps));
  }
};

struct Candidate {
  SplitRule rule;
  float time;   // infinite if the workspace has no room for it
  int longest;  // the steps of the list's longest whole item
  int workers;
};

struct ListLoad {
  float steps = 0;  // over all KV heads
  int longest = 0;
};

// When both kernels have work, prefill leaves some multiprocessors to decode, whose reads then hide under its
// arithmetic. Decode takes over the rest as prefill finishes, but not the reverse, so the share errs towards prefill.
DEVICE int prefill_workers(const ScheduleParams& p, const ListLoad (&loads)[LISTS]) {
  const float prefill = loads[PREFILL_LIST].steps, decode = loads[DECODE_LIST].steps * DECODE_STEP_COST;
  const int blocks = p.blocks[PREFILL_LIST];
  if (!p.side_by_side || decode == 0) return blocks;
  return min(blocks, static_cast<int>(blocks * __fdividef(prefill, prefill + decode)) + 1);
}

// Candidate 0 splits nothing, and candidate n fills n rounds of the workers as fully as it can.
DEVICE SplitRule candidate_rule(const ScheduleParams& p, const ListLoad& list_load, int workers, int list, int n) {
  constexpr int UNLIMITED = 1 << 30;
  const int least_steps = list == DECODE_LIST ? DECODE_LEAST_STEPS : PREFILL_LEAST_STEPS;
  if (n == 0) return {UNLIMITED, 1};
  if constexpr (BATCH_INVARIANT) return {8 * least_steps, INVARIANT_SPLITS};
  if (p.forced_splits > 0) return {1, max(1, p.forced_splits >> (n - 1))};
  const float splits = __fdividef(static_cast<float>(n * workers) * list_load.longest, fmaxf(list_load.steps, 1.0f));
  return {max(least_steps, ceil_div(list_load.longest, max(1, static_cast<int>(splits + 0.001f)))), UNLIMITED};
}

// In steps of one worker. Decode is bound by memory, which most of the workers saturate, so one that has the GPU to
// itself at the end runs a little faster.
DEVICE float estimate_time(const ListLoad& list_load, int list, int workers, int items, float split_cost, int longest) {
  const float saturating = list == DECODE_LIST ? 0.8f * workers : workers;
  const float item_cost = list == DECODE_LIST ? DECODE_ITEM_COST : PREFILL_ITEM_COST;
  const float work = list_load.steps + item_cost * items + split_cost;
  const float mean = __fdividef(list_load.steps, max(items, 1));
  const float overhang = fmaxf(0, longest - __fdividef(list_load.steps, max(1, min(items, workers))));
  const int last_round = items % workers;
  const float idle = last_round == 0 ? 0 : fmaxf(0, saturating - last_round);
  const float shortest = items <= workers ? mean : fmaxf(0, 2 * mean - longest);
  const float ragged_end = list == DECODE_LIST && items > workers ? DECODE_TAIL_COST * longest : 0;
  const float combining = split_cost > 0 ? item_cost * (list == DECODE_LIST ? 2 : 1) : 0;
  return __fdividef(work + overhang * saturating + idle * shortest, workers) + ragged_end + combining;
}

DEVICE Candidate weigh_candidate(const ScheduleParams& p, int wholes, int list, int n) {
  const int lane = threadIdx.x % 32;
  ListLoad loads[LISTS];
  for (int i = lane; i < wholes; i += 32) {
    const ItemCost cost = load(p.costs + i);
    UNROLL for (int l = 0; l < LISTS; ++l) {
      const int steps = cost.list == l ? cost.steps : 0;
      loads[l] = {loads[l].steps + steps, max(loads[l].longest, steps)};
    }
  }
  UNROLL for (ListLoad& each : loads)
      each = {warp_sum(each.steps) * KV_HEADS, __reduce_max_sync(ALL_LANES, each.longest)};
  const ListLoad own = list == DECODE_LIST ? loads[DECODE_LIST] : loads[PREFILL_LIST];
  const int workers = max(1, list == DECODE_LIST ? p.blocks[DECODE_LIST] : prefill_workers(p, loads));
  const SplitRule rule = candidate_rule(p, own, workers, list, n);

  int items = 0, all_splits = 0;
  float partial_rows = 0;
  for (int i = lane; i < wholes && own.longest > 0; i += 32) {
    const ItemCost cost = load(p.costs + i);
    const int splits = cost.list == list ? rule.splits(cost) : 0;
    items += splits;
    all_splits += splits > 1 ? splits : 0;
    partial_rows += splits > 1 ? splits * cost.rows : 0;
  }
  items = __reduce_add_sync(ALL_LANES, items);
  all_splits = __reduce_add_sync(ALL_LANES, all_splits);
  partial_rows = warp_sum(partial_rows) * KV_HEADS;

  const bool both_split = !BATCH_INVARIANT && loads[PREFILL_LIST].longest > 0 && loads[DECODE_LIST].longest > 0;
  const int room = p.partial_rows / (both_split ? 2 : 1);
  const bool fits = all_splits <= p.max_splits && partial_rows <= room;
  const float split_cost =
      list == DECODE_LIST ? DECODE_ITEM_COST * KV_HEADS * all_splits : PARTIAL_ROW_COST * partial_rows;
  float time = estimate_time(own, list, workers, items * KV_HEADS, split_cost, min(rule.steps, own.longest));
  if (BATCH_INVARIANT || p.forced_splits > 0) time = n == 0 ? CANDIDATES : n;  // the first rule that fits
  return {rule, fits ? time : INFINITE, own.longest, workers};
}

DEVICE Candidate fastest(const Candidate (&candidates)[CANDIDATES]) {
  int best = 0;
  UNROLL for (int n = 1; n < CANDIDATES; ++n) best = candidates[n].time < candidates[best].time ? n : best;
  return candidates[best];
}
