// Each consumer group owns 64 rows. Groups take turns on the tensor cores, so that one's softmax runs under another's
// products, and within a group the masks of one tile are applied under the value product of the tile before.
#pragma once
#include "attention/epilogue.cuh"
#include "attention/score.cuh"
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
    if (group == GROUPS - 1) pass_turn();
    receive();
    enter_stream_order(p);
    for (; item->rows > 0; receive()) {
      first_tile();
      ROLLED while (--step >= steps.begin) next_tile();
      finish();
    }
  }

 private:
  static constexpr int GROUPS = ROWS / 64;

  DEVICE void first_tile() {
    take_turn<true>();
    multiply_keys();
    pass_turn();
    begin_item();
    await_scores<0>();
    softmax.weigh(weights, scores, scorer.to_log2(), true);
    ready_values(true);
  }

  DEVICE void next_tile() {
    take_turn<true>();
    multiply_keys();
    multiply_values();
    pass_turn();
    await_scores<1>();
    await_values();
    softmax.weigh(weights, scores, scorer.to_log2(), false).apply(out);
    ready_values(carry.take(out, softmax, step));
  }

  DEVICE void finish() {
    take_turn<false>();
    multiply_values();
    pass_turn();
    await_values();
    carry.give_back(out, softmax);
    write_rows(p, *item, warp_row, 0, out, softmax);
  }

  DEVICE void receive() {
    item = receiver.receive();
    if constexpr (QUERIES_IN_REGISTERS) {
      const int lane = threadIdx.x % 32;
      UNROLL for (int i = 0; i < QK_SLICES; ++i) {
        load_matrices(queries + 4 * i, receiver.ring.tile().at(warp_row + lane % 16, 32 * i + lane / 16 * 16));
      }
      __syncwarp();
      receiver.ring.release();
    }
  }

  DEVICE void begin_item() {
    steps = item->steps;
    step = steps.end - 1;
    scorer.begin(p, *item, warp_row);
    softmax = {};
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

  // Waits for the scores, which PENDING products were started after, and applies the masks and hooks.
  template <int PENDING>
  DEVICE void await_scores() {
    const int tile = tile_of(steps, step);
    edge = is_edge(steps, tile);
    scorer.prepare(p, *item, tile * KEYS);
    wgmma_wait<PENDING>();
    pin(scores);
    keys.release();
    if (!QUERIES_IN_REGISTERS && step == steps.begin) receiver.ring.release();
    scorer.apply(p, *item, scores, tile * KEYS, edge);
  }

  DEVICE void await_values() {
    wgmma_wait<0>();
    pin(out);
    values.release();
  }

  DEVICE void ready_values(bool starts_sum) {
    out_is_empty = starts_sum;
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
