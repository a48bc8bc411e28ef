// A persistent block for few query rows. Its warps divide each tile's keys, and meet only at the end of an item.
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "streaming/join.cuh"
#include WALK

DEVICE void attend(const AttentionParams& p, const WorkItem& item, int warp) {
  Ring ring(p, item, warp);
  Queries queries;
  queries.read(p, item);
  Scorer scorer;
  scorer.begin(p, item, 0);
  Softmax softmax;
  Sums sums;

  ROLLED for (Walk walk = Walk::over(p, item); !walk.done(); walk.advance()) {
    const auto own_keys = [&] { return walk.step().from(warp * WARP_KEYS); };
    float scores[WARP_KEYS / 2];
    u32 weights[WARP_KEYS / 4];

    if constexpr (Scorer::LOADS) scorer.prepare(p, item, own_keys());
    multiply_keys(scores, queries, ring.next_keys());
    scorer.apply(p, item, scores, own_keys());
    softmax.weigh_plainly(weights, scores, scorer.to_log2(), walk.is_first()).apply(sums.values);
    multiply_values(sums, weights, ring.next_values());
  }
  publish(result_of(warp), sums, softmax);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    KERNEL_NAME(const __grid_constant__ AttentionParams p) {
  const int warp = warp_index();
  auto& mailbox = shared().mailbox;
  if (!start_block(p, mailbox)) return;

  ROLLED for (u32 drawn = 0; exists(mailbox[drawn]); ++drawn) {
    attend(p, mailbox[drawn], warp);
    const u32 ticket = warp == 0 ? take_ticket(p, mailbox.deck) : 0;
    __syncthreads();
    join_and_write(p, mailbox[drawn], warp);
    if (warp == 0) draw_item(p, mailbox.deck, ticket, mailbox[drawn + 1]);
    __syncthreads();
  }
  leave_stream_order(p);
}
