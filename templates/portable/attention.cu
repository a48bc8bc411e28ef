// A persistent block in which every warp both loads and multiplies. Warps divide the rows, and then V's columns.
#include "attention/epilogue.cuh"
#include "attention/queries.cuh"
#include "attention/score.cuh"
#include "attention/stream_order.cuh"
#include "portable/pipeline.cuh"
#include "portable/products.cuh"
#include WALK

DEVICE void attend(const AttentionParams& p, const WorkItem& item) {
  constexpr int ROW_WARPS = ROWS / (16 * BANDS);
  const int warp = warp_index();
  const int warp_row = warp % ROW_WARPS * 16 * BANDS;
  const int first_column = ROW_WARPS * 32 == THREADS ? 0 : warp / ROW_WARPS * COLUMNS;

  const QueryTile queries{shared_address(shared().queries)};
  load_queries(p, item, queries);
  Pipeline pipeline(p, item);

  Scorer scorer[BANDS];
  Softmax softmax[BANDS];
  float out[BANDS][COLUMNS / 2] = {};
  UNROLL for (int band = 0; band < BANDS; ++band) scorer[band].begin(p, item, warp_row + 16 * band);

  ROLLED for (Walk walk = Walk::over(p, item); !walk.done(); walk.advance()) {
    const Step step = walk.step();
    const bool first = walk.is_first();
    float scores[BANDS][KEYS / 2];
    u32 weights[BANDS][WEIGHT_WORDS];

    const KeyTile keys = pipeline.next(true, step);
    if constexpr (Scorer::LOADS) {
      UNROLL for (int band = 0; band < BANDS; ++band) scorer[band].prepare(p, item, step);
    }
    multiply_keys(scores, queries, warp_row, keys);
    const KeyTile values = SHARED_KV ? keys : pipeline.next(false, step);
    UNROLL for (int band = 0; band < BANDS; ++band) {
      scorer[band].apply(p, item, scores[band], step);
      softmax[band].weigh_plainly(weights[band], scores[band], scorer[band].to_log2(), first).apply(out[band]);
    }
    multiply_values(out, weights, values, first_column);
  }

  write_rows(p, item, warp_row, first_column, out[0], softmax[0]);
  if constexpr (BANDS == 2) write_rows(p, item, warp_row + 16, first_column, out[BANDS - 1], softmax[BANDS - 1]);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    KERNEL_NAME(const __grid_constant__ AttentionParams p) {
  auto& mailbox = shared().mailbox;
  if (!start_block(p, mailbox)) return;

  ROLLED for (u32 drawn = 0; exists(mailbox[drawn]); ++drawn) {
    attend(p, mailbox[drawn]);
    if (warp_index() == 0) draw_item(p, mailbox.deck, take_ticket(p, mailbox.deck), mailbox[drawn + 1]);
    __syncthreads();
  }
  if constexpr (DECODE) leave_stream_order(p);
}
