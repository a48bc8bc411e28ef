// Finds the decode requests of a round whose page tables start alike. Such tables form a tree, which is followed from
// its root, and each request keeps the branch that spares it the most keys.
#pragma once
#include "schedule/requests.cuh"

constexpr int LEAST_PAGES = ceil_div(PREFIX_LEAST_KEYS, PAGE_SIZE);  // that a branch adds to the one before
constexpr int MOST_LEVELS = 8;
constexpr int HASH_SLOTS = 8 * THREADS;  // the longest search holds up the block

// Some requests with equally many queries, and the pages that all of them start with.
struct Branch {
  int name;  // not negative
  int pages;
  float spared_keys;  // for each request, less what sharing costs it; 0 if it shares none
};

// One request of each branch leads it, and the others compare their tables with that one's.
struct TreeSearch {
  Vector<int, 2> marks[THREADS];              // each request's branch so far, and its page further on
  int slots[HASH_SLOTS];                      // a hash table of the leaders, by their marks
  int sizes[THREADS], common_pages[THREADS];  // of each leader's branch
  struct {
    int table, leader, first_page;
  } followers[THREADS];
  int tables[THREADS];  // where each request's starts
  int follower_count;
};

// How many requests fit the rows of one item.
DEVICE int members_of_item(const Request& request) { return DECODE_ROWS / GROUP / max(request.q_len, 1); }

// The pages that every query sees whole.
DEVICE int pages_to_share(const ScheduleParams& p, const RequestPlan& plan) {
  const Request& request = plan.request;
  const bool suits = plan.list == DECODE_LIST && request.q_len > 0 && members_of_item(request) > 1 &&
                     rows_of(p, request) == request.q_len * GROUP;
  return suits ? max(request.kv_len - request.q_len, 0) / PAGE_SIZE : 0;
}

DEVICE int find_leader(TreeSearch& search, int branch, int page) {
  ROLLED for (u32 slot = (page * 0x9e3779b1u + branch * 0x85ebca6bu) >> 16;; ++slot) {
    const int holder = atomicCAS(&search.slots[slot % HASH_SLOTS], -1, static_cast<int>(threadIdx.x));
    if (holder < 0) return threadIdx.x;
    if (search.marks[holder].at[0] == branch && search.marks[holder].at[1] == page) return holder;
  }
}

// A warp finds the first entry from `first` to `end - 1` in which two tables differ, or else `end`.
DEVICE int first_difference(const int* one, const int* other, int first, int end) {
  constexpr int AT_ONCE = 8;
  ROLLED for (int found = end; first < end; first += 32 * AT_ONCE) {
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      const int at = min(first + 32 * i + static_cast<int>(threadIdx.x % 32), end - 1);
      found = min(found, load(one + at) == load(other + at) ? end : at);
    }
    found = __reduce_min_sync(ALL_LANES, found);
    if (found < end) return found;
  }
  return end;
}

DEVICE void compare_tables(const int* table, TreeSearch& search) {
  ROLLED for (int i = threadIdx.x / 32; i < search.follower_count; i += WARPS) {
    const auto [own, leader, first_page] = search.followers[i];
    int& common = search.common_pages[leader];
    const int end = __shfl_sync(ALL_LANES, threadIdx.x % 32 == 0 ? atomicAdd(&common, 0) : 0, 0);
    const int found = first_difference(table + own, table + search.tables[leader], first_page, end);
    if (threadIdx.x % 32 == 0) atomicMin(&common, found);
  }
}

// Returns whether any two requests have a branch in common.
DEVICE bool find_branch(const ScheduleParams& p, const RequestPlan& plan, TreeSearch& search, Branch& best) {
  const int thread = threadIdx.x, reach = pages_to_share(p, plan);
  Branch branch{-plan.request.q_len};
  bool goes_on = true;
  ROLLED for (int level = 0; level < MOST_LEVELS; ++level) {
    const int probe = branch.pages + LEAST_PAGES - 1;
    goes_on &= probe < reach;
    const int page = goes_on ? load(p.batch.k_table + plan.request.kv_start + probe) : 0;
    search.marks[thread] = {{branch.name, page}};
    UNROLL for (int first = 0; first < HASH_SLOTS; first += THREADS) search.slots[first + thread] = -1;
    search.sizes[thread] = 1;
    search.common_pages[thread] = reach;
    search.tables[thread] = plan.request.kv_start;
    if (thread == 0) search.follower_count = 0;
    __syncthreads();

    const int leader = goes_on ? find_leader(search, branch.name, page) : thread;
    if (leader != thread) {
      search.followers[atomicAdd(&search.follower_count, 1)] = {plan.request.kv_start, leader, branch.pages};
      atomicAdd(&search.sizes[leader], 1);
      atomicMin(&search.common_pages[leader], reach);
    }
    __syncthreads();
    if (search.follower_count == 0) return level > 0;
    compare_tables(p.batch.k_table, search);
    __syncthreads();

    const int size = search.sizes[leader];
    branch = {level * THREADS + leader, search.common_pages[leader]};
    goes_on &= size > 1 && branch.pages > probe;
    const int items = ceil_div(size, max(members_of_item(plan.request), 1));
    const float cost = PREFIX_REQUEST_COST + static_cast<float>(PREFIX_TOKEN_COST) * plan.request.q_len;
    branch.spared_keys = __fdividef(static_cast<float>(branch.pages * PAGE_SIZE) * (size - items), size) - cost;
    if (goes_on && branch.spared_keys > best.spared_keys) best = branch;
    __syncthreads();
  }
  return true;
}
