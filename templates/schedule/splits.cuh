// Second, decide how finely to split keys. Each warp estimates the time of one list under one rule.
#pragma once
#include "schedule/items.cuh"

constexpr int CANDIDATES = WARPS / LISTS;

DEVICE int least_steps(int list) { return list == DECODE_LIST ? DECODE_LEAST_STEPS : PREFILL_LEAST_STEPS; }

DEVICE bool is_partial(const ItemCost& cost, int splits) {
  return splits > 1 || (SHARES_KEYS && cost.steps_before == ALWAYS_PARTIAL);
}

// A whole item is cut into splits of at most `steps` steps, but into no more than `most`.
struct SplitRule {
  int steps, most;
  bool chains;  // whether an item's splits go to one block

  DEVICE int splits(const ItemCost& cost) const {
    if (CLEARS_EMPTY_ITEMS && cost.steps == 0) return 0;
    if (BATCH_INVARIANT && cost.rows > INVARIANT_TOKENS * GROUP) return 1;
    const int length = BATCH_INVARIANT ? 8 * least_steps(cost.list) : steps;
    return cost.steps <= length ? 1 : min(most, ceil_div(cost.steps, length));
  }

  // Those that blocks draw, and that have partial results of their own.
  DEVICE int apart(int splits) const { return BATCH_INVARIANT && chains ? min(splits, 1) : splits; }
};

struct Candidate {
  SplitRule rule;
  float time;   // infinite if the workspace has no room for it
  int longest;  // the steps of the list's longest whole item
  int workers;
};

struct ListLoad {
  float steps;  // over all KV heads
  int longest;
  int items;
  int partial_items;  // that are so even if they are not split
};

// Every thread gets the loads of both lists. `of_warps` is shared memory.
DEVICE void measure_loads(const ScheduleParams& p, int wholes, ListLoad (&loads)[LISTS],
                          ListLoad (&of_warps)[LISTS][WARPS]) {
  const auto of_warp = [](const ListLoad& own) {
    return ListLoad{warp_sum(own.steps), __reduce_max_sync(ALL_LANES, own.longest),
                    __reduce_add_sync(ALL_LANES, own.items), __reduce_add_sync(ALL_LANES, own.partial_items)};
  };
  _Pragma("unroll 4") for (int i = threadIdx.x; i < wholes; i += THREADS) {
    const ItemCost cost = load(p.costs + i);
    UNROLL for (int list = 0; list < LISTS; ++list) {
      ListLoad& own = loads[list];
      if (cost.list != list) continue;
      own = {own.steps + static_cast<float>(cost.steps) * KV_HEADS, max(own.longest, cost.steps),
             own.items + (!CLEARS_EMPTY_ITEMS || cost.steps > 0), own.partial_items + is_partial(cost, 1)};
    }
  }
  const int lane = threadIdx.x % 32;
  UNROLL for (int list = 0; list < LISTS; ++list) {
    const ListLoad sum = of_warp(loads[list]);
    if (lane == 0) of_warps[list][threadIdx.x / 32] = sum;
  }
  __syncthreads();
  UNROLL for (int list = 0; list < LISTS; ++list) loads[list] =
      of_warp(lane < WARPS ? of_warps[list][lane] : ListLoad{});
}

// When both kernels have work, prefill leaves some multiprocessors to decode, whose reads then hide under its
// arithmetic. Decode takes over the rest as prefill finishes, but not the reverse, so the share errs towards prefill.
DEVICE int prefill_workers(const ScheduleParams& p, const ListLoad (&loads)[LISTS], bool copied) {
  const float prefill = loads[PREFILL_LIST].steps, decode = loads[DECODE_LIST].steps * DECODE_STEP_COST;
  const int blocks = p.blocks[PREFILL_LIST];
  const bool followed = COPIES && p.copy_room > 0 && !copied;  // by the idle kernels of the copy, which wait for it
  if (!p.side_by_side || followed || decode == 0) return blocks;
  return min(blocks, static_cast<int>(blocks * __fdividef(prefill, prefill + decode)) + 1);
}

// Candidate 0 splits nothing, and candidate n fills n rounds of the workers as fully as it can.
DEVICE SplitRule candidate_rule(const ScheduleParams& p, const ListLoad& list_load, int workers, int list, int n) {
  constexpr int UNLIMITED = 1 << 30;
  if (n == 0) return {UNLIMITED, 1};
  if constexpr (BATCH_INVARIANT) return {0, INVARIANT_SPLITS, n > 1};
  if (p.forced_splits > 0) return {1, max(1, p.forced_splits >> (n - 1))};
  const float splits = __fdividef(static_cast<float>(n * workers) * list_load.longest, fmaxf(list_load.steps, 1.0f));
  return {max(least_steps(list), ceil_div(list_load.longest, max(1, static_cast<int>(splits + 0.001f)))), UNLIMITED};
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

struct SplitCount {
  int items, partial_items;
  float partial_rows;
};

// Under `batch_invariant` both lists have one rule, and their partial rows count together.
DEVICE SplitCount count_splits(const ScheduleParams& p, int wholes, int list, const SplitRule& rule) {
  SplitCount count{};
  _Pragma("unroll 4") for (int i = threadIdx.x % 32; i < wholes; i += 32) {
    const ItemCost cost = load(p.costs + i);
    if (!BATCH_INVARIANT && cost.list != list) continue;
    const int splits = rule.splits(cost);
    count.items += splits;
    count.partial_items += is_partial(cost, splits) ? splits : 0;
    count.partial_rows += is_partial(cost, splits) ? rule.apart(splits) * cost.rows : 0;
  }
  return {__reduce_add_sync(ALL_LANES, count.items), __reduce_add_sync(ALL_LANES, count.partial_items),
          warp_sum(count.partial_rows) * KV_HEADS};
}

DEVICE Candidate weigh_candidate(const ScheduleParams& p, const ItemCount& count, const ListLoad (&loads)[LISTS],
                                 int list, int n) {
  const ListLoad own = list == DECODE_LIST ? loads[DECODE_LIST] : loads[PREFILL_LIST];
  const int workers =
      max(1, list == DECODE_LIST ? p.blocks[DECODE_LIST] : prefill_workers(p, loads, count.copied_tiles > 0));
  const SplitRule rule = candidate_rule(p, own, workers, list, n);
  const int for_sharing = 2 * count.members * HEADS, unsplit_rows = list == DECODE_LIST ? for_sharing : 0;
  const auto [items, partial_items, partial_rows] =
      own.longest > rule.steps ? count_splits(p, count.wholes, list, rule)
                               : SplitCount{own.items, own.partial_items, static_cast<float>(unsplit_rows)};

  const bool both_split = !BATCH_INVARIANT && loads[PREFILL_LIST].longest > 0 && loads[DECODE_LIST].longest > 0;
  const int room = unsplit_rows + (p.partial_rows - for_sharing) / (both_split ? 2 : 1);
  const bool fits = partial_items <= p.max_splits && partial_rows <= room;
  const float split_cost =
      list == DECODE_LIST ? DECODE_ITEM_COST * KV_HEADS * partial_items : PARTIAL_ROW_COST * partial_rows;
  float time = estimate_time(own, list, workers, items * KV_HEADS, split_cost, min(rule.steps, own.longest));
  if (BATCH_INVARIANT || p.forced_splits > 0) time = n == 0 ? CANDIDATES : n;  // the first rule that fits
  return {rule, fits ? time : INFINITE, own.longest, workers};
}

DEVICE Candidate fastest(const Candidate (&candidates)[CANDIDATES]) {
  int best = 0;
  UNROLL for (int n = 1; n < CANDIDATES; ++n) best = candidates[n].time < candidates[best].time ? n : best;
  return candidates[best];
}
