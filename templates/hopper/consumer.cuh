// Each consumer group owns 64 rows. Groups take turns on the tensor cores, so that one's softmax runs under another's
// products, and within a group the softmax of one tile starts under the value product of the tile before.
#pragma once
#include "attention/epilogue.cuh"
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "hopper/arrivals.cuh"
#include "hopper/carry.cuh"  // if FP8_PRODUCTS
#include "hopper/handover.cuh"
#include "hopper/no_carry.cuh"  // if !FP8_PRODUCTS
#include "hopper/products.cuh"
#include "ptx/matrix.cuh"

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
    begin_item();
    do {
      first_tile();
      ROLLED while (--step >= steps.begin) next_tile();
    } while (change_items());
  }

 private:
  static constexpr int GROUPS = ROWS / 64;
  static constexpr int HALF = KEYS % 64 == 0 && !HOOKS ? KEYS / 2 : KEYS;  // hooks take too long to compile twice

  // An item starts with its last keys, and half of that tile is often hidden from all of a warp's rows.
  DEVICE void first_tile() {
    if (HALF < KEYS && scorer.end_of_keys() <= tile_of(steps, step) * KEYS + HALF) {
      weigh_first<HALF>();
    } else {
      weigh_first<KEYS>();
    }
    out_is_empty = true;
    ready_values();
  }

  template <int SEEN>
  DEVICE void weigh_first() {
    constexpr int WORDS = WEIGHT_WORDS * SEEN / KEYS;
    float seen[SEEN / 2];
    u32 words[WORDS];
    UNROLL for (int i = 0; i < SEEN / 2; ++i) seen[i] = scores[i];
    apply_masks(seen);
    softmax.weigh(words, seen, scorer.to_log2(), true);
    UNROLL for (int i = 0; i < WEIGHT_WORDS; ++i) weights[i] = i < WORDS ? words[i % WORDS] : 0;
  }

  DEVICE void next_tile() {
    prepare_masks();
    take_turn<true>();
    multiply_keys();
    multiply_values();
    if constexpr (!HOLDS_TURN) pass_turn();
    await_scores<1>();
    apply_masks(scores);
    if constexpr (HOLDS_TURN) pass_turn();
    const auto pause = [&](int done, const float(&sums)[2]) {
      if (done != HEAD_START) return;
      if constexpr (HEAD_START > 0) work_out(sums[0] + sums[1]);
      await_values<0>();
    };
    const auto moved = [&](const Rescale& rescale) {
      rescale.apply(out);
      carry.fall = {};
    };
    softmax.weigh(weights, scores, scorer.to_log2(), false, pause, moved, carry.fall);
    out_is_empty = carry.take(out, softmax, step + group, step - steps.begin);  // the groups do this at different steps
    if constexpr (HIDES_EARLY_KEYS) ready_values();  // otherwise only an item's first tile can hold dead keys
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
    await_values<1>();
    carry.give_back(out, softmax);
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

  DEVICE void begin_item() {
    steps = item->steps;
    step = steps.end - 1;
    scorer.begin(p, *item, warp_row);
    softmax = {};
    carry.fall = {};
    prepare_masks();
    await_scores<0>();
  }

  template <bool NEEDS_KEYS>
  DEVICE void take_turn() const {
    if (NEEDS_KEYS && group == 0) await_tile(keys);
    if constexpr (GROUPS > 1) barrier_sync(TURN + group, 256);
  }

  DEVICE void pass_turn() const {
    if constexpr (GROUPS > 1) barrier_arrive(TURN + (GROUPS == 2 ? group ^ 1 : group == 2 ? 0 : group + 1), 256);
  }

  DEVICE void multiply_keys() {
    if constexpr (QUERIES_IN_REGISTERS) {
      start_scores(scores, queries, keys.tile());
    } else {
      start_scores(scores, receiver.ring.tile(), 64 * group, keys.tile());
    }
  }

  DEVICE void multiply_values() {
    if (group == 0) await_tile(values);
    start_values(out, weights, values.tile(), 0, !out_is_empty);
  }

  // Each waits for its product, which PENDING others were started after.
  template <int PENDING>
  DEVICE void await_scores() {
    wgmma_wait<PENDING>();
    pin(scores);
    keys.release();
    if (!QUERIES_IN_REGISTERS && step == steps.begin) receiver.ring.release();
  }

  template <int PENDING>
  DEVICE void await_values() {
    wgmma_wait<PENDING>();
    pin(out);
    values.release();
  }

  DEVICE void prepare_masks() { scorer.prepare(p, *item, tile_of(steps, step) * KEYS); }

  template <int N>
  DEVICE void apply_masks(float (&some)[N]) {
    const int tile = tile_of(steps, step);
    edge = is_edge(steps, tile);
    scorer.apply(p, *item, some, tile * KEYS, edge);
  }

  DEVICE void ready_values() {
    if (edge && group == 0) clear_dead_values(*item, tile_of(steps, step), values);
  }

  const AttentionParams& p;
  const int group, warp_row;
  ItemReceiver receiver;
  KeyRing keys = key_ring(), values = value_ring();

  const WorkItem* item;
  Steps steps;
  int step;
  bool edge;  // whether the built-in masks cut this step's tile
  bool out_is_empty;
  Scorer<> scorer;
  Softmax softmax;
  Carry carry;

  u32 queries[4 * QK_SLICES];
  float scores[KEYS / 2];
  u32 weights[WEIGHT_WORDS];
  float out[COLUMNS / 2];
};
