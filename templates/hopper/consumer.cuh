// Each consumer group owns 64 rows. Groups take turns on the tensor cores, so that one's softmax runs under another's
// products, and within a group the softmax of one tile starts under the value product of the tile before.
#pragma once
#include "attention/epilogue.cuh"
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "hopper/arrivals.cuh"
#include "hopper/carry.cuh"
#include "hopper/fp8_softmax.cuh"
#include "hopper/handover.cuh"
#include "hopper/maxima_first.cuh"
#include "hopper/products.cuh"
#include "ptx/matrix.cuh"
#include WALK

class Consumer {
 public:
  DEVICE Consumer(const AttentionParams& params, u32 warp) : p(params), group(warp / 4), warp_row(16 * warp) {}

  DEVICE void run() {
    receive();
    enter_stream_order(p);
    if (group == GROUPS - 1) pass_turn();
    take_turn<true>();
    multiply_keys();
    pass_turn();
    if constexpr (OPENS_EARLY) open_item();
    begin_item();
    do {
      first_step();
      ROLLED for (walk.advance(); !walk.done(); walk.advance()) next_step();
    } while (change_items());
  }

 private:
  static constexpr int GROUPS = ROWS / 64;
  static constexpr int HALF = HALVES_FIRST_STEP ? KEYS / 2 : KEYS;

  // An item starts with its last keys, and half of that tile is often hidden from all of a warp's rows.
  DEVICE void first_step() {
    const Step step = walk.step();
    if (HALF < KEYS && scorer.ends_before(step, HALF)) {
      weigh_first<HALF>(step);
    } else {
      weigh_first<KEYS>(step);
    }
    out_is_empty = true;
    ready_values(step);
  }

  template <int SEEN> DEVICE void weigh_first(const Step& step) {
    constexpr int WORDS = WEIGHT_WORDS * SEEN / KEYS;
    float seen[SEEN / 2];
    u32 words[WORDS];
    UNROLL for (int i = 0; i < SEEN / 2; ++i) seen[i] = scores[i];
    scorer.apply(p, *item, seen, step);
    if constexpr (LOADS_EARLY) prepare_next_step();
    softmax.weigh(words, seen, scorer.to_log2(), true);
    UNROLL for (int i = 0; i < WEIGHT_WORDS; ++i) weights[i] = i < WORDS ? words[i % WORDS] : 0;
  }

  // The scorer's loads start as soon as their registers are free. The last step repeats its own, as a branch is slower.
  DEVICE void prepare_next_step() {
    Walk ahead = walk;
    ahead.advance(min(walk.steps_left(), 1));
    scorer.prepare(p, *item, ahead.step());
  }

  DEVICE void next_step() {
    if constexpr (Scorer::LOADS && !LOADS_EARLY) scorer.prepare(p, *item, walk.step());
    take_turn<true>();
    multiply_keys();
    multiply_values();
    if constexpr (!HOLDS_TURN) pass_turn();
    await_scores<1>();
    scorer.apply(p, *item, scores, walk.step());
    if constexpr (HOLDS_TURN) pass_turn();
    if constexpr (LOADS_EARLY) prepare_next_step();
    const auto pause = [&](int done, const float(&sums)[2]) {
      if (done != HEAD_START) return;
      if constexpr (HEAD_START > 0) work_out(sums[0] + sums[1]);
      await_values<0>();
    };
    if constexpr (MAXIMA_FIRST) {
      weigh_and_carry(pause);
    } else {
      softmax.weigh(
          weights, scores, scorer.to_log2(), false, [&](const Rescale& by) { by.apply(out); }, pause);
      out_is_empty = false;
      if constexpr (FP8_PRODUCTS) carry_if_due(softmax);
    }
    if constexpr (Walk::DEAD_KEYS_AFTER_FIRST_STEP) ready_values(walk.step());
  }

  template <class WithTail> DEVICE void carry_if_due(WithTail& own) {
    if (!Carry::is_due(walk.number)) return;
    out_is_empty = carry.take(out, own.shift);
    own.keep_tail(walk.steps_left());
  }

  // The shift moves when the accumulator is carried, which then needs no rescaling unless a rest stays in it.
  // It also moves in each of the last few steps, which cost a long row little and are most of a short one.
  template <class Pause> DEVICE void weigh_and_carry(Pause pause) {
    const bool carries = Carry::is_due(walk.number), anew = carries || walk.number < CARRY_STEPS;
    const float old_shift[2] = {softmax.shift[0], softmax.shift[1]};
    const Rescale rescale = softmax.weigh(weights, scores, scorer.to_log2(), anew, pause);
    out_is_empty = carries && CARRY_BITS == 32;
    if (out_is_empty) {
      carry.take(out, old_shift);
    } else {
      rescale.apply(out);
      if (CARRY_BITS == 16 && carries) carry.take(out, softmax.shift);
    }
  }

  // The next item's queries are fetched under this one's last product, and this one's results are written under the
  // next one's first. Returns whether there is a next one.
  DEVICE bool change_items() {
    const WorkItem& done = *item;
    take_turn<false>();
    multiply_values();
    receive();
    const bool more = exists(*item);
    if (more && group == 0) await_tile(keys);
    multiply_keys();  // even of nothing: ptxas serialises products that only some paths start
    pass_turn();
    if (OPENS_EARLY && more) open_item();
    await_values<1>();
    if constexpr (FP8_PRODUCTS) carry.give_back(out, softmax.shift);
    write_rows(p, done, warp_row, 0, out, softmax);
    if (more) {
      begin_item();
    } else {
      wgmma_wait<0>();
    }
    return more;
  }

  DEVICE void receive() {
    item = receiver.receive();
    if constexpr (QUERIES_IN_REGISTERS) {
      const int lane = afresh(threadIdx.x) % 32;
      UNROLL for (int i = 0; i < QK_SLICES; ++i) {
        load_matrices(queries + 4 * i, receiver.ring.tile().at(warp_row + lane % 16, 32 * i + lane / 16 * 16));
      }
      receiver.ring.release_from_every_lane();
    }
  }

  DEVICE void open_item() {
    walk = Walk::over(p, *item);
    scorer.begin(p, *item, warp_row);
  }

  DEVICE void begin_item() {
    if constexpr (!OPENS_EARLY) open_item();
    softmax = {};
    if constexpr (Scorer::LOADS) scorer.prepare(p, *item, walk.step());
    await_scores<0>();
  }

  template <bool NEEDS_KEYS> DEVICE void take_turn() const {
    if (NEEDS_KEYS && group == 0) await_tile(keys);
    if constexpr (GROUPS > 1) barrier_sync(TURN + group, 256);
  }

  DEVICE void pass_turn() const {
    if constexpr (GROUPS > 1) barrier_arrive(TURN + (GROUPS == 2 ? group ^ 1 : group == 2 ? 0 : group + 1), 256);
  }

  DEVICE void multiply_keys() {
    if constexpr (QUERIES_IN_REGISTERS) {
      start_scores_from_registers(scores, queries, keys.tile());
    } else {
      start_scores(scores, receiver.ring.tile(), 64 * group, keys.tile());
    }
  }

  DEVICE void multiply_values() {
    if (group == 0) await_tile(values);
    start_values(out, weights, values.tile(), 0, !out_is_empty);
  }

  // Each waits for its product, which PENDING others were started after.
  template <int PENDING> DEVICE void await_scores() {
    wgmma_wait<PENDING>();
    pin(scores);
    keys.release();
    if (!QUERIES_IN_REGISTERS && walk.is_last()) receiver.ring.release();
  }

  template <int PENDING> DEVICE void await_values() {
    wgmma_wait<PENDING>();
    pin(out);
    values.release();
  }

  DEVICE void ready_values(const Step& step) {
    if (step.needs_mask && group == 0) clear_dead_values(*item, step, values);
  }

  const AttentionParams& p;
  const int group, warp_row;
  ItemReceiver receiver;
  KeyRing keys = key_ring(), values = value_ring();

  const WorkItem* item;
  Walk walk;
  bool out_is_empty;
  Scorer scorer;
  OwnSoftmax softmax;
  Carry carry;

  u32 queries[4 * QK_SLICES];
  float scores[KEYS / 2];
  u32 weights[WEIGHT_WORDS];
  float out[COLUMNS / 2];
};
