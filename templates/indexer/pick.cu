// A block writes one list: it finds the rank of the last pick, 11 bits at a time, and then lists the picks in order.
#include "indexer/ranks.cuh"
#include "ptx/launch.cuh"
#include "schedule/block.cuh"

constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS, OWN_BINS = BINS / THREADS;

// The picks are the ranks above this one, and the first `ties` of those equal to it.
struct Threshold {
  u32 rank;
  int ties;
  bool settled;  // whether the digits still to come cannot matter
};

struct Shared {
  int counts[BINS];  // from the highest digit down
  int warp_sums[2][WARPS];
  Threshold threshold;
};
static_assert(sizeof(Shared) <= SHARED_BYTES && BINS % THREADS == 0);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

// Adds the digit at `shift`. `known` has a bit for each one that is found already.
DEVICE Threshold refine(const Ranks& ranks, Threshold so_far, u32 known, int shift) {
  int* const counts = shared().counts;
  UNROLL for (int i = 0; i < OWN_BINS; ++i) counts[i * THREADS + threadIdx.x] = 0;
  __syncthreads();
  ranks.each([&](int, const FourRanks& four) {
    UNROLL for (const u32 rank : four.at) {
      if (rank != NO_CANDIDATE && (rank & known) == so_far.rank) atomicAdd(counts + (~rank >> shift) % BINS, 1);
    }
  });
  __syncthreads();

  int own = 0;
  UNROLL for (int i = 0; i < OWN_BINS; ++i) own += counts[OWN_BINS * threadIdx.x + i];
  int wanted = so_far.ties - block_prefix(own, shared().warp_sums[0]).before;
  UNROLL for (int i = 0; i < OWN_BINS; ++i) {
    const int bin = OWN_BINS * threadIdx.x + i, count = counts[bin];
    if (wanted > 0 && wanted <= count) {
      shared().threshold = {so_far.rank | static_cast<u32>(BINS - 1 - bin) << shift, wanted, wanted == count};
    }
    wanted -= count;
  }
  __syncthreads();
  return shared().threshold;
}

DEVICE Threshold find_threshold(const Ranks& ranks) {
  Threshold threshold{0, PICKS};
  ROLLED for (int found = 0; found < 32 && !threshold.settled; found += DIGIT_BITS) {
    threshold = refine(ranks, threshold, ~(~0u >> found), max(32 - DIGIT_BITS - found, 0));
  }
  threshold.rank = max(threshold.rank, NO_CANDIDATE + 1);
  return threshold;
}

DEVICE void list_picks(const Ranks& ranks, const Threshold threshold, int* list) {
  int above_before = 0, equal_before = 0, round = 0;
  ranks.each([&](int first, const FourRanks& four) {
    int own = 0;  // those above the threshold in the low half, and those equal to it in the high one
    UNROLL for (const u32 rank : four.at) own += rank > threshold.rank ? 1 : rank == threshold.rank ? 1 << 16 : 0;
    const Prefix prefix = block_prefix(own, shared().warp_sums[round++ % 2]);
    int above = above_before + (prefix.before & 0xffff), equal = equal_before + (prefix.before >> 16);
    UNROLL for (int i = 0; i < 4; ++i) {
      const bool is_above = four.at[i] > threshold.rank, is_equal = four.at[i] == threshold.rank;
      if (is_above || (is_equal && equal < threshold.ties)) store(list + above + min(equal, threshold.ties), first + i);
      above += is_above;
      equal += is_equal;
    }
    above_before += prefix.total & 0xffff;
    equal_before += prefix.total >> 16;
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) pick(const __grid_constant__ IndexerParams p) {
  const int token = blockIdx.x / SELECT_LISTS, which = blockIdx.x % SELECT_LISTS;
  const InputRow at = input_row(p.queries, p.first_token + token);
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Candidates own = candidates_of(p, at);
  int* const list = address<int>(p.selected, at.outer, at.row, which);

  const int picks = min(own.end() - own.first(), PICKS), length = picks + own.has_unfinished_unit();
  if (own.need_scores()) {
    const Ranks ranks{own, scores_of(p, token, which)};
    list_picks(ranks, find_threshold(ranks), list);
  } else {
    ROLLED for (int i = threadIdx.x; i < picks; i += THREADS) store(list + i, own.first() + i);
  }
  ROLLED for (int i = picks + threadIdx.x; i < SELECT_COUNT; i += THREADS) store(list + i, i < length ? own.end() : -1);
  if (threadIdx.x == 0 && p.lens.data) store(address<int>(p.lens, at.outer, at.row, which), length);
}
