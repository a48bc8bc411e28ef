// For values too wide for one group's registers: two groups share 64 rows, and each owns half of the columns.
// The first computes the weights, and passes them to the second through shared memory.
#pragma once
#include "attention/epilogue.cuh"
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "hopper/arrivals.cuh"
#include "hopper/handover.cuh"
#include "hopper/products.cuh"
#include WALK

// Each thread of the first group writes what the same thread of the second reads.
struct Exchange {
  static constexpr int VECTORS = KEYS / 16;
  union {
    Vector<u32, 4> weights[VECTORS][128];
    Vector<float, 4> totals[128];
  };
  Vector<float, 2> rescale[128];
};

class Consumer {
 public:
  DEVICE Consumer(const AttentionParams& params, int warp) : p(params), group(warp / 4), warp_row(warp % 4 * 16) {}

  DEVICE void run() {
    const WorkItem* item = receiver.receive();
    enter_stream_order(p);
    for (; exists(*item); item = receiver.receive()) {
      if (group == 0) {
        lead(*item);
      } else {
        follow(*item);
      }
      write_rows(p, *item, warp_row, group * COLUMNS, out, softmax);
    }
  }

 private:
  DEVICE void lead(const WorkItem& item) {
    Scorer scorer;
    scorer.begin(p, item, warp_row);
    softmax = {};
    ROLLED for (Walk walk = Walk::over(p, item); !walk.done(); walk.advance()) {
      const Step step = walk.step();
      float scores[KEYS / 2];
      await_tile(keys);
      start_scores(scores, receiver.ring.tile(), 0, keys.tile());
      if constexpr (Scorer::LOADS) scorer.prepare(p, item, step);
      wgmma_wait<0>();
      pin(scores);
      if constexpr (!SHARED_KV) keys.release();
      if (walk.is_last()) receiver.ring.release();

      scorer.apply(p, item, scores, step);
      const Rescale rescale = softmax.weigh_plainly(weights, scores, scorer.to_log2(), walk.is_first());
      if constexpr (!SHARED_KV) await_tile(values());
      if (step.needs_mask) clear_dead_values(item, step, values());
      give([&] {
        UNROLL for (int i = 0; i < Exchange::VECTORS; ++i) {
          exchange().weights[i][thread()] = {
              {weights[4 * i], weights[4 * i + 1], weights[4 * i + 2], weights[4 * i + 3]}};
        }
        exchange().rescale[thread()] = {{rescale.factor[0], rescale.factor[1]}};
      });
      add_values(rescale, walk.is_first());
    }
    give([&] { exchange().totals[thread()] = softmax.packed(); });
  }

  DEVICE void follow(const WorkItem& item) {
    receiver.ring.release();
    ROLLED for (Walk walk = Walk::over(p, item); !walk.done(); walk.advance()) {
      Rescale rescale;
      take([&] {
        UNROLL for (int i = 0; i < Exchange::VECTORS; ++i) {
          const Vector<u32, 4> words = exchange().weights[i][thread()];
          UNROLL for (int j = 0; j < 4; ++j) weights[4 * i + j] = words.at[j];
        }
        const Vector<float, 2> factors = exchange().rescale[thread()];
        rescale = {{factors.at[0], factors.at[1]}};
      });
      rescale.needed = __any_sync(ALL_LANES, rescale.factor[0] != 1.0f || rescale.factor[1] != 1.0f);
      add_values(rescale, walk.is_first());
    }
    take([&] { softmax = Softmax::unpacked(exchange().totals[thread()]); });
  }

  DEVICE void add_values(const Rescale& rescale, bool first) {
    if (!first) rescale.apply(out);
    start_values(out, weights, values().tile(), group * COLUMNS, !first);
    wgmma_wait<0>();
    pin(out);
    values().release();
  }

  template <class Write> DEVICE void give(Write write) {
    handoff.wait_until_empty();
    write();
    mbarrier_arrive(handoff.full());
    handoff.advance();
  }

  template <class Read> DEVICE void take(Read read) {
    handoff.wait_until_full();
    read();
    handoff.release_from_every_lane();
  }

  DEVICE static Exchange& exchange() { return consumer_scratch<Exchange>(); }
  DEVICE static int thread() { return threadIdx.x % 128; }
  DEVICE KeyRing& values() { return SHARED_KV ? keys : own_values; }

  const AttentionParams& p;
  const int group, warp_row;
  ItemReceiver receiver;
  KeyRing keys = key_ring(), own_values = value_ring();
  ExchangeRing handoff = exchange_ring();

  Softmax softmax;
  u32 weights[WEIGHT_WORDS];
  float out[COLUMNS / 2];
};
