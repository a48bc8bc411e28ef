// Rows that see no key, such as padding, only need their zeros. The producer's spare warps write those of one item
// while the first warp draws the next, so that the writes hide under the arithmetic of the other items.
#pragma once
#include "attention/draw.cuh"
#include "attention/epilogue.cuh"
#include "ptx/launch.cuh"

// Clears the block's n-th empty item. Returns false if there is none, or if the warp has no part in this.
DEVICE bool clear_empty_item(const AttentionParams& p, int warp, u32 n) {
  const u32 number = n * gridDim.x + blockIdx.x;
  if (warp == 0 || warp >= LOADERS / 32 || number / KV_HEADS >= load_early(&p.list->empty_items)) return false;
  wait_for_previous_kernel();  // a block with no other work has yet to
  WorkItem item = load(p.empty_items + number / KV_HEADS);
  item.kv_head = number % KV_HEADS;
  fit_to_tensors(p, item);
  const float zeros[V_DIM / 2] = {};
  ROLLED for (int row = 16 * (warp - 1); row < item.rows; row += 16 * (LOADERS / 32 - 1)) {
    write_rows(p, item, row, 0, zeros, Softmax{});
  }
  return true;
}

DEVICE void clear_empty_items_from(const AttentionParams& p, int warp, u32 n) {
  while (clear_empty_item(p, warp, n)) ++n;
}
