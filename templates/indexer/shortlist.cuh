// Brings the ranks that matter to shared memory. Many candidates are first narrowed, in one pass, to those that reach
// a rank which a sample suggests.
#pragma once
#include "indexer/threshold.cuh"

constexpr int SAMPLES = 4 * THREADS;
constexpr int OWN_UNITS = 16;  // that a thread looks at between two barriers

// The field of the candidates that `unit_at(place)` names, up to SHORTLIST of them.
template <class UnitAt> DEVICE auto hold_ranks(const Ranks& ranks, int count, UnitAt unit_at) {
  ROLLED for (int first = threadIdx.x; first < round_up(count, 4); first += 4 * THREADS) {
    u32 own[4];
    UNROLL for (int i = 0; i < 4; ++i) own[i] = ranks.at(unit_at(min(first + i * THREADS, count - 1)));
    UNROLL for (int i = 0; i < 4; ++i) {
      const int place = first + i * THREADS;
      shared().ranks[place / 4].at[place % 4] = place < count ? own[i] : NO_CANDIDATE;
    }
  }
  __syncthreads();
  return field_of(0, count, [=](int place) { return place < count ? shared().ranks[place / 4] : FourRanks{}; });
}

// A rank that more than PICKS candidates should reach: the sample's share of the picks, and 4 deviations more.
DEVICE u32 likely_bar(const Ranks& ranks) {
  const int first = ranks.own.first(), count = ranks.own.count();
  const auto sample = hold_ranks(ranks, SAMPLES, [=](i64 place) { return first + int(place * count / SAMPLES); });
  const float share = __fdividef(1.0f * PICKS * SAMPLES, count);
  return find_threshold(sample, min(SAMPLES, static_cast<int>(share + 4 * sqrtf(share)) + 4)).rank;
}

// Lists the candidates that reach the bar, as far as there is room, and returns how many do.
DEVICE int list_those_reaching(const Ranks& ranks, u32 bar) {
  int listed = 0, round = 0;
  ROLLED for (int start = ranks.own.first() / 4 * 4; start < ranks.own.end(); start += OWN_UNITS * THREADS) {
    const int first = start + OWN_UNITS * threadIdx.x;
    u32 reach = 0;
    UNROLL for (int unit = 0; unit < OWN_UNITS; unit += 4) {
      const FourRanks four = ranks.four_from(first + unit);
      UNROLL for (int i = 0; i < 4; ++i) reach |= u32{four.at[i] >= bar} << (unit + i);
    }
    ranks.ask_for(first + OWN_UNITS * THREADS);
    const Prefix prefix = block_prefix(__popc(reach), shared().warp_sums[round++ % 2]);
    ROLLED for (int place = listed + prefix.before; reach != 0 && place < SHORTLIST; reach &= reach - 1) {
      shared().units[place++] = first + __ffs(reach) - 1;
    }
    listed += prefix.total;
  }
  __syncthreads();
  return listed;
}

// Fills `shared().units` with a shortlist that has all the picks, and gives its length, or 0 if the sample has misled.
DEVICE int draw_up_shortlist(const Ranks& ranks) {
  const bool all_fit = ranks.own.count() <= SHORTLIST;
  if (!all_fit && 2 * PICKS > SHORTLIST) return 0;
  const int listed = list_those_reaching(ranks, all_fit ? NO_CANDIDATE + 1 : likely_bar(ranks));
  return listed >= PICKS && listed <= SHORTLIST ? listed : 0;
}
