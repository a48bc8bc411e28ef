// The requests of a branch get items in common, which take their rows through the shared keys together. Their own
// items take the other keys, and `combine` joins the two.
#pragma once
#include "schedule/prefixes.cuh"

struct Sharing {
  TreeSearch search;
  int branches[THREADS];                           // each request's, or -1
  int first_member[THREADS], first_item[THREADS];  // of the branch whose first request this is
  int sums[3][WARPS];
  float spared[WARPS];
};
static_assert(sizeof(Sharing) <= THREADS * sizeof(WorkItem));

// A request's place among those of its branch, which keep their order so that results do not vary from run to run.
struct Rank {
  int own, size, first_request;

  DEVICE static Rank in(const int (&branches)[THREADS], int requests) {
    const int thread = threadIdx.x, branch = branches[thread];
    Rank rank{0, 0, thread};
    _Pragma("unroll 4") for (int other = 0; other < (branch < 0 ? 0 : requests); ++other) {
      if (branches[other] == branch)
        rank = {rank.own + (other < thread), rank.size + 1, min(rank.first_request, other)};
    }
    return rank;
  }
};

// Its request stands for all members, whose queries come after the shared keys.
DEVICE WorkItem common_item(Request request, int first_member, int tokens, int steps) {
  request.q_start = first_member;
  request.q_len = tokens;
  request.kv_len = steps * DECODE_KEYS + tokens;
  WorkItem item{request, {0, 0, steps * DECODE_KEYS}, 0, tokens * GROUP};
  item.steps.end = item.steps.plain_end = steps;
  item.splits = 1;
  item.link = SHARED_ITEM;
  return item;
}

// Each member needs two partial results. Some room stays free, so that long requests can still be split.
DEVICE bool has_room(const ScheduleParams& p, int members) {
  return members <= p.max_members && members <= p.partial_rows / 16 * 7 / HEADS;
}

// Adds the round's common items to `p.wholes`, and tells each member's plan where its own keys start.
DEVICE void share_prefixes(const ScheduleParams& p, RequestPlan& plan, int requests, Sharing& sharing,
                           ItemCount& count) {
  const int thread = threadIdx.x, tokens = plan.request.q_len;
  Branch branch{};
  if (requests < 2 || has_own_v_table(p.batch) || !find_branch(p, plan, sharing.search, branch)) return;
  if (block_sum(branch.spared_keys, sharing.spared) < PREFIX_LEAST_SPARED) return;
  if (count.wholes + requests * 2 / 3 > p.max_wholes) return;
  const Prefix wanted = block_prefix(branch.spared_keys > 0 ? tokens : 0, sharing.sums[0]);
  const bool admitted = branch.spared_keys > 0 && has_room(p, count.members + wanted.before + tokens);
  sharing.branches[thread] = admitted ? branch.name : -1;
  __syncthreads();

  const Rank rank = Rank::in(sharing.branches, requests);
  const bool shares = rank.size > 1, is_first = shares && rank.own == 0;
  const int items = shares ? ceil_div(rank.size, members_of_item(plan.request)) : 0;
  const Prefix members = block_prefix(is_first ? rank.size * tokens : 0, sharing.sums[1]);
  const Prefix wholes = block_prefix(is_first ? items : 0, sharing.sums[2]);
  sharing.first_member[thread] = count.members + members.before;
  sharing.first_item[thread] = count.wholes + wholes.before;
  count.members += members.total;
  count.wholes += wholes.total;
  __syncthreads();
  if (!shares) return;

  const int each = members_of_item(plan.request), place = rank.own % each;
  const int member = sharing.first_member[rank.first_request] + rank.own * tokens;
  const int whole = sharing.first_item[rank.first_request] + rank.own / each;
  plan.link = member + 1;
  plan.shared_steps = branch.pages * PAGE_SIZE / DECODE_KEYS;
  ROLLED for (int token = 0; token < tokens; ++token) {
    const int row = (place * tokens + token) * GROUP;
    store(p.members + member + token, Member{plan.request.index, plan.request.q_start + token, whole, row});
  }
  if (place > 0) return;
  const WorkItem item = common_item(plan.request, member, min(each, rank.size - rank.own) * tokens, plan.shared_steps);
  store(p.wholes + whole, item);
  store(p.costs + whole, ItemCost{DECODE_LIST, plan.shared_steps, item.rows, ALWAYS_PARTIAL});
}
