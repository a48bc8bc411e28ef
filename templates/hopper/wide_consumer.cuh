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

// The softmax takes a step's keys in PARTS, so that all but the first run under the value products.
constexpr int PART_KEYS = KEYS / PARTS, PART_WORDS = WEIGHT_WORDS / PARTS;

// Each thread of the first group writes what the same thread of the second reads.
struct Exchange {
  union {
    Vector<u32, 4> weights[PART_WORDS / 4][128];
    Vector<float, 4> totals[128];
  };
  Vector<float, 2> rescale[32];  // for each quad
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
      await_room(PARTS);
      wgmma_wait<0>();
      pin(scores);
      if constexpr (!SHARED_KV || WIDENS_VALUES) keys.release();
      if (walk.is_last()) receiver.ring.release();

      scorer.apply(p, item, scores, step);
      if (step.needs_mask) clear_dead_values(item, step, values());
      UNROLL for (int part = 0; part < PARTS; ++part) {
        const bool first = part == 0 && walk.is_first();
        float own[PART_KEYS / 2];
        UNROLL for (int i = 0; i < PART_KEYS / 2; ++i) own[i] = scores[part * PART_KEYS / 2 + i];
        const Rescale rescale = softmax.weigh_plainly(weights[part], own, scorer.to_log2(), first);
        if (!SHARED_KV && part == 0) await_tile(values());
        add_values(part, rescale, first);
        give([&](Exchange& to) {
          UNROLL for (int i = 0; i < PART_WORDS; i += 4) {
            const u32* four = weights[part] + i;
            to.weights[i / 4][thread()] = {{four[0], four[1], four[2], four[3]}};
          }
          if (quad_lane() == 0) to.rescale[thread() / 4] = {{rescale.factor[0], rescale.factor[1]}};
        });
      }
      end_step();
    }
    await_room(1);
    give([&](Exchange& to) { to.totals[thread()] = softmax.packed(); });
  }

  DEVICE void follow(const WorkItem& item) {
    receiver.ring.release();
    ROLLED for (Walk walk = Walk::over(p, item); !walk.done(); walk.advance()) {
      UNROLL for (int part = 0; part < PARTS; ++part) {
        Rescale rescale;
        take([&](const Exchange& from) {
          UNROLL for (int i = 0; i < PART_WORDS; i += 4) {
            const Vector<u32, 4> four = from.weights[i / 4][thread()];
            UNROLL for (int j = 0; j < 4; ++j) weights[part][i + j] = four.at[j];
          }
          const Vector<float, 2> factors = from.rescale[thread() / 4];
          rescale = {{factors.at[0], factors.at[1]}};
        });
        rescale.needed = __any_sync(ALL_LANES, rescale.factor[0] != 1.0f || rescale.factor[1] != 1.0f);
        add_values(part, rescale, part == 0 && walk.is_first());
      }
      end_step();
    }
    take([&](const Exchange& from) { softmax = Softmax::unpacked(from.totals[thread()]); });
  }

  DEVICE void add_values(int part, const Rescale& rescale, bool first) {
    if (part > 0) wgmma_wait<0>();  // whether or not this warp rescales, as the group must agree
    if (!first && rescale.needed) {
      pin(out);
      rescale.apply(out);
      pin(out);
    }
    if constexpr (WIDENS_VALUES) {
      if (part > 0) parts.release();
      if (group == 0) parts.wait_until_full();
      start_values(out, weights[part], parts.tile(), group * COLUMNS, !first);
    } else {
      start_values(out, weights[part], {values().tile().base + part * PART_KEYS * PANEL_WIDTH}, group * COLUMNS,
                   !first);
    }
  }

  DEVICE void end_step() {
    wgmma_wait<0>();
    pin(out);
    if constexpr (WIDENS_VALUES) {
      parts.release();
    } else {
      values().release();
    }
  }

  // Precedes that many calls of `give`.
  DEVICE void await_room(int gifts) const {
    ExchangeRing ahead = handoff;
    UNROLL for (int i = 0; i < gifts; ++i, ahead.advance()) ahead.wait_until_empty();
  }

  template <class Write> DEVICE void give(Write write) {
    write(exchange());
    mbarrier_arrive(handoff.full());
    handoff.advance();
  }

  template <class Read> DEVICE void take(Read read) {
    handoff.wait_until_full();
    read(exchange());
    handoff.release_from_every_lane();
  }

  DEVICE Exchange& exchange() const { return consumer_scratch<Exchange[PARTS]>()[handoff.stage]; }
  DEVICE static int thread() { return threadIdx.x % 128; }
  DEVICE KeyRing& values() { return SHARED_KV ? keys : own_values; }

  const AttentionParams& p;
  const int group, warp_row;
  ItemReceiver receiver;
  KeyRing keys = key_ring(), own_values = value_ring();
  PartRing parts = part_ring();
  ExchangeRing handoff = exchange_ring();

  Softmax softmax;
  u32 weights[PARTS][PART_WORDS];
  float out[COLUMNS / 2];
};
