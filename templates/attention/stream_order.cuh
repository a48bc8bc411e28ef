// An attention kernel's place in its stream. The batch's tables and the work list are final once `schedule` lets later
// kernels start, so they may be read early, while the previous kernel still runs.
#pragma once
#include "attention/draw.cuh"
#include "ptx/launch.cuh"

// Precedes all other accesses to global memory. The prefill kernel has waited for everything earlier by the time that
// it lets the decode kernel start, so that one can work beside it.
DEVICE void enter_stream_order(const AttentionParams& p) {
  if (!(DECODE && p.beside)) wait_for_previous_kernel();
  let_next_kernel_start();
}

// The next kernel waits only for this one, which must therefore outlast the prefill kernel.
DEVICE void leave_stream_order(const AttentionParams& p) {
  if (DECODE && p.beside && blockIdx.x == 0 && threadIdx.x == 0) wait_for_previous_kernel();
}

// Of the blocks that have no item, only the first keeps the order.
DEVICE void pass_idle(const AttentionParams& p) {
  if (blockIdx.x > 0) return;
  enter_stream_order(p);
  leave_stream_order(p);
}

template <int CHANNELS>
DEVICE void prefetch_row(const char* row) {
  UNROLL for (int byte = 0; byte < CHANNELS * CacheType::BITS / 8; byte += 128) prefetch(row + byte);
}

// Memory is mostly idle while the previous kernel ends, so some threads bring the block's first keys to the L2 cache.
DEVICE void prefetch_keys(const AttentionParams& p, const WorkItem& item, int thread, int threads) {
  if (p.beside) return;
  ROLLED for (int i = thread; PREFETCH_KEYS > 0 && i < PREFETCH_KEYS; i += threads) {
    const int step = item.steps.end - 1 - i / KEYS, key = tile_of(item.steps, step) * KEYS + i % KEYS;
    if (step < item.steps.begin || !holds(item.live, key)) continue;
    const u32 k_page = page_of<true>(p.batch.k_table, item.request, key);
    const u32 v_page = page_of<true>(p.batch.v_table, item.request, key);
    const int row = row_in_page(item.request, key);
    if (k_page < p.k.pages) prefetch_row<HEAD_DIM>(address(p.k, k_page, row, item.kv_head));
    if (!SHARED_KV && v_page < p.v.pages) prefetch_row<V_DIM>(address(p.v, v_page, row, item.kv_head));
  }
}

// Draws the first item of a block whose threads all load. If there is none, the block is done.
DEVICE bool start_block(const AttentionParams& p, Mailbox<2>& mailbox) {
  if (warp_index() == 0) draw_first_item(p, mailbox);
  __syncthreads();
  if (!exists(mailbox[0])) {
    pass_idle(p);
    return false;
  }
  prefetch_keys(p, mailbox[0], threadIdx.x, THREADS);
  enter_stream_order(p);
  return true;
}
