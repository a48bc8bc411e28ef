// A list's scores as integers in the same order, four units at a time.
#pragma once
#include "indexer/candidates.cuh"

constexpr u32 NO_CANDIDATE = 0, FORCED = ~0u;
using FourRanks = Vector<u32, 4>;

struct Ranks {
  Candidates own;
  const float* scores;

  // Every thread of the block makes the same number of calls of `visit(first unit, ranks)`, in the units' order.
  template <class Visit> DEVICE void each(Visit visit) const {
    _Pragma("unroll 2") for (int start = own.first() / 4 * 4; start < own.end(); start += 4 * THREADS) {
      const int unit = start + 4 * threadIdx.x;
      visit(unit, unit < own.end() ? from(unit) : FourRanks{});
    }
  }

 private:
  DEVICE FourRanks from(int first) const {
    Vector<float, 4> four;
    if constexpr (RELU_SUM) four = load(reinterpret_cast<const Vector<float, 4>*>(scores + first));
    FourRanks ranks;
    UNROLL for (int i = 0; i < 4; ++i) {
      const int unit = first + i;
      ranks.at[i] = rank_of(RELU_SUM ? four.at[i] : maximum_in(unit));
      if (FIRST_UNITS > 0 && unit < own.first() + FIRST_UNITS) ranks.at[i] = FORCED;
      if (LAST_UNITS > 0 && unit >= own.end() - LAST_UNITS) ranks.at[i] = FORCED;
      if (unit < own.first() || unit >= own.end()) ranks.at[i] = NO_CANDIDATE;
    }
    return ranks;
  }

  DEVICE float maximum_in(int unit) const {
    const int end = ceil_div(min(own.end_key, (unit + 1) * SELECT_UNIT), WARP_INDEX_ROWS);
    float most = -INFINITE;
    for (int at = max(own.first_key, unit * SELECT_UNIT) / WARP_INDEX_ROWS; at < end; ++at) {
      most = fmaxf(most, load(scores + at));
    }
    return most;
  }

  // Adding 0 makes the two zeros one.
  DEVICE static u32 rank_of(float score) {
    const u32 bits = __float_as_uint(score + 0.0f);
    return max(NO_CANDIDATE + 1, min(bits >> 31 ? ~bits : bits | 1u << 31, FORCED - 1));
  }
};
