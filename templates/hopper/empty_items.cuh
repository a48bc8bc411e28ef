// Rows that see no key, such as padding, only need their zeros. The producer's spare warps write those of one item
// while the first warp draws the next, so that the writes hide under the arithmetic of the other items.
#pragma once
#include "attention/draw.cuh"
#include "attention/epilogue.cuh"
#include "attention/tile.cuh"
#include "ptx/launch.cuh"

// A team writes whole lines of the row. One that cannot be right gets NaN.
DEVICE void clear_row(const AttentionParams& p, const WorkItem& item, int row) {
  const QueryRow query = query_row(item, row);
  const RowTotal total = row_total(p, item, query, Softmax::LOWEST, 0);
  if (row >= item.rows) return;
  const int request = item.request.index, token = item.request.q_start + query.token;
  const float lse = (total.shift + fast_log2(total.sum)) * LN_2, value = 0 * total.sum;
  if (p.outputs.lse.data && team_member() == 0) store(address<float>(p.outputs.lse, request, token, query.head), lse);
  const u32 word = pack<OutType>(value, value);
  auto* to = address<Vector<u32, 4>>(p.outputs.out, request, token, query.head);
  UNROLL for (int first = 0; first < V_DIM / 8; first += 8) {
    if (first + team_member() < V_DIM / 8) store(to + first + team_member(), {{word, word, word, word}});
  }
}

// Clears the block's n-th empty item. Returns false if there is none, or if the warp has no part in this.
DEVICE bool clear_empty_item(const AttentionParams& p, int warp, u32 n) {
  const u32 number = n * gridDim.x + blockIdx.x;
  if (warp == 0 || warp >= LOADERS / 32 || number / KV_HEADS >= load_early(&p.list->empty_items)) return false;
  wait_for_previous_kernel();  // a block with no other work has yet to
  WorkItem item = load(p.empty_items + number / KV_HEADS);
  item.kv_head = number % KV_HEADS;
  fit_to_tensors(p, item);
  ROLLED for (int first = 4 * (warp - 1); first < item.rows; first += TEAMS - 4) {
    clear_row(p, item, first + team() % 4);
  }
  return true;
}

DEVICE void clear_empty_items_from(const AttentionParams& p, int warp, u32 n) {
  while (clear_empty_item(p, warp, n)) ++n;
}
