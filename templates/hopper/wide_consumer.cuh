// For values too wide for one group's registers: two groups share 64 rows, and each owns half of the columns.
// The first computes the weights, and passes them to the second through shared memory.
#pragma once
#include "attention/epilogue.cuh"
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "hopper/arrivals.cuh"
#include "hopper/handover.cuh"
#include "hopper/products.cuh"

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
    const Steps steps = item.steps;
    Scorer<> scorer;
    scorer.begin(p, item, warp_row);
    softmax = {};
    ROLLED for (int step = steps.end - 1; step >= steps.begin; --step) {
      const int tile = tile_of(steps, step);
      const bool edge = is_edge(steps, tile);
      float scores[KEYS / 2];
      await_tile(keys);
      start_scores(scores, receiver.ring.tile(), 0, keys.tile());
      scorer.prepare(p, item, tile * KEYS);
      wgmma_wait<0>();
      pin(scores);
      if constexpr (!SHARED_KV) keys.release();
      if (step == steps.begin) receiver.ring.release();

      scorer.apply(p, item, scores, tile * KEYS, edge);
      const Rescale rescale = softmax.weigh(weights, scores, scorer.to_log2(), step == steps.end - 1);
      if constexpr (!SHARED_KV) await_tile(values());
      if (edge) clear_dead_values(item, tile, values());
      give([&] {
        UNROLL for (int i = 0; i < Exchange::VECTORS; ++i) {
          exchange().weights[i][thread()] = {
              {weights[4 * i], weights[4 * i + 1], weights[4 * i + 2], weights[4 * i + 3]}};
        }
        exchange().rescale[thread()] = {{rescale.factor[0], rescale.factor[1]}};
      });
      add_values(rescale, step == steps.end - 1);
    }
    give([&] { exchange().totals[thread()] = {{softmax.shift[0], softmax.shift[1], softmax.sum[0], softmax.sum[1]}}; });
  }

  DEVICE void follow(const WorkItem& item) {
    const Steps steps = item.steps;
    receiver.ring.release();
    ROLLED for (int step = steps.end - 1; step >= steps.begin; --step) {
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
      add_values(rescale, step == steps.end - 1);
    }
    take([&] {
      const Vector<float, 4> totals = exchange().totals[thread()];
      softmax = {{totals.at[0], totals.at[1]}, {totals.at[2], totals.at[3]}};
    });
  }

  DEVICE void add_values(const Rescale& rescale, bool first) {
    if (!first) rescale.apply(out);
    start_values(out, weights, values().tile(), group * COLUMNS, !first);
    wgmma_wait<0>();
    pin(out);
    values().release();
  }

  template <class Write>
  DEVICE void give(Write write) {
    handoff.wait_until_empty();
    write();
    mbarrier_arrive(handoff.full());
    handoff.advance();
  }

  template <class Read>
  DEVICE void take(Read read) {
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
