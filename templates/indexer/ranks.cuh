// A list's scores as integers in the same order.
#pragma once
#include "indexer/candidates.cuh"

constexpr u32 NO_CANDIDATE = 0, FORCED = ~0u;
using FourRanks = Vector<u32, 4>;

struct Ranks {
  Candidates own;
  const float* scores;

  // Of a candidate.
  DEVICE u32 at(int unit) const { return rank_of(unit, RELU_SUM ? load(scores + unit) : maximum_in(unit)); }

  // Of any four units from a multiple of 4 that is not below the first candidate's. No branch parts the loads of
  // successive calls, so they overlap.
  DEVICE FourRanks four_from(int first) const {
    Vector<float, 4> four;
    if constexpr (RELU_SUM)
      four = load(reinterpret_cast<const Vector<float, 4>*>(scores) + min(first, own.end() - 1) / 4);
    FourRanks ranks;
    UNROLL for (int i = 0; i < 4; ++i) {
      const int unit = first + i;
      const u32 rank = rank_of(unit, RELU_SUM ? four.at[i] : maximum_in(unit));
      ranks.at[i] = static_cast<u32>(unit - own.first()) < static_cast<u32>(own.count()) ? rank : NO_CANDIDATE;
    }
    return ranks;
  }

  DEVICE void ask_for(int unit) const {
    if (RELU_SUM && unit < own.end()) prefetch(scores + unit);
  }

 private:
  DEVICE float maximum_in(int unit) const {
    const int end = ceil_div(min(own.end_key, (unit + 1) * SELECT_UNIT), WARP_INDEX_ROWS);
    float most = -INFINITE;
    for (int at = max(own.first_key, unit * SELECT_UNIT) / WARP_INDEX_ROWS; at < end; ++at) {
      most = fmaxf(most, load(scores + at));
    }
    return most;
  }

  // Adding 0 makes the two zeros one.
  DEVICE u32 rank_of(int unit, float score) const {
    if (FIRST_UNITS > 0 && unit < own.first() + FIRST_UNITS) return FORCED;
    if (LAST_UNITS > 0 && unit >= own.end() - LAST_UNITS) return FORCED;
    const int bits = __float_as_uint(score + 0.0f);
    return max(NO_CANDIDATE + 1, min(bits ^ (bits >> 31 | 1u << 31), FORCED - 1));
  }
};

// The ranks among which the picks lie, in their units' order. `four_from` takes a multiple of 4, and any past `end`.
template <class FourFrom> struct Field {
  int begin, end;
  FourFrom four_from;

  // Every thread of the block makes the same number of calls of `visit(first place, ranks)`, in the places' order.
  template <class Visit> DEVICE void each(Visit visit) const {
    ROLLED for (int start = begin / 4 * 4; start < end; start += 4 * THREADS) {
      visit(start + 4 * threadIdx.x, four_from(start + 4 * threadIdx.x));
    }
  }
};

template <class FourFrom> DEVICE Field<FourFrom> field_of(int begin, int end, FourFrom four_from) {
  return {begin, end, four_from};
}
