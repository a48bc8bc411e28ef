// A block writes one list: it finds the rank of the last pick, and then lists the picks in order.
#include "indexer/shortlist.cuh"
#include "ptx/launch.cuh"

template <class From, class UnitAt> DEVICE void list_picks(const Field<From>& field, UnitAt unit_at, int* list) {
  const Threshold threshold = find_threshold(field, PICKS);
  int above_before = 0, equal_before = 0, round = 0;
  field.each([&](int first, const FourRanks& four) {
    int own = 0;  // those above the threshold in the low half, and those equal to it in the high one
    UNROLL for (const u32 rank : four.at) own += rank > threshold.rank ? 1 : rank == threshold.rank ? 1 << 16 : 0;
    const Prefix prefix = block_prefix(own, shared().warp_sums[round++ % 2]);
    int above = above_before + (prefix.before & 0xffff), equal = equal_before + (prefix.before >> 16);
    UNROLL for (int i = 0; i < 4; ++i) {
      const bool is_above = four.at[i] > threshold.rank, is_equal = four.at[i] == threshold.rank;
      if (is_above || (is_equal && equal < threshold.ties))
        store(list + above + min(equal, threshold.ties), unit_at(first + i));
      above += is_above;
      equal += is_equal;
    }
    above_before += prefix.total & 0xffff;
    equal_before += prefix.total >> 16;
  });
}

DEVICE void choose(const Ranks& ranks, int* list) {
  if (const int listed = draw_up_shortlist(ranks)) {
    const auto unit_at = [](int place) { return shared().units[place]; };
    list_picks(hold_ranks(ranks, listed, unit_at), unit_at, list);
  } else {
    const auto all = field_of(ranks.own.first(), ranks.own.end(), [&](int unit) { return ranks.four_from(unit); });
    list_picks(
        all, [](int unit) { return unit; }, list);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) pick(const __grid_constant__ IndexerParams p) {
  const int token = blockIdx.x / SELECT_LISTS, which = blockIdx.x % SELECT_LISTS;
  const InputRow at = input_row(p.queries, p.first_token + token);
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Candidates own = candidates_of(p, at);
  int* const list = address<int>(p.selected, at.outer, at.row, which);

  const int picks = min(own.count(), PICKS), length = picks + own.has_unfinished_unit();
  if (own.need_scores()) {
    choose({own, scores_of(p, token, which)}, list);
  } else {
    ROLLED for (int i = threadIdx.x; i < picks; i += THREADS) store(list + i, own.first() + i);
  }
  ROLLED for (int i = picks + threadIdx.x; i < SELECT_COUNT; i += THREADS) store(list + i, i < length ? own.end() : -1);
  if (threadIdx.x == 0 && p.lens.data) store(address<int>(p.lens, at.outer, at.row, which), length);
}
