// Finds the rank of the last pick, 11 bits at a time.
#pragma once
#include "indexer/ranks.cuh"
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
  int units[SHORTLIST];
  FourRanks ranks[SHORTLIST / 4];  // of those units, or of a sample
};
static_assert(sizeof(Shared) <= SHARED_BYTES && BINS % THREADS == 0 && SHORTLIST % (4 * THREADS) == 0);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

// Adds the digit at `shift`. `known` has a bit for each one that is found already.
template <class From> DEVICE Threshold refine(const Field<From>& field, Threshold so_far, u32 known, int shift) {
  int* const counts = shared().counts;
  UNROLL for (int i = 0; i < OWN_BINS; ++i) counts[i * THREADS + threadIdx.x] = 0;
  __syncthreads();
  field.each([&](int, const FourRanks& four) {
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

// For `picks` from 1 to the size of the field.
template <class From> DEVICE Threshold find_threshold(const Field<From>& field, int picks) {
  Threshold threshold{0, picks};
  ROLLED for (int found = 0; found < 32 && !threshold.settled; found += DIGIT_BITS) {
    threshold = refine(field, threshold, ~(~0u >> found), max(32 - DIGIT_BITS - found, 0));
  }
  threshold.rank = max(threshold.rank, NO_CANDIDATE + 1);
  return threshold;
}
