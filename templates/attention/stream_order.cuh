// An attention kernel's place in its stream. The batch's tables and the work list are final once `schedule` lets later
// kernels start, so they may be read early, while the previous kernel still runs.
#pragma once
#include "attention/draw.cuh"
#include "attention/prefetch.cuh"
#include "ptx/launch.cuh"

// Precedes all other accesses to global memory.
DEVICE void enter_stream_order(const AttentionParams& p) {
  wait_for_inputs(p);
  let_next_kernel_start();
}

// The next kernel waits only for the decode kernel, which must therefore outlast the prefill kernel.
DEVICE void leave_stream_order(const AttentionParams& p) {
  if (p.beside && blockIdx.x == 0 && threadIdx.x == 0) wait_for_previous_kernel();
}

// Of the blocks that have no item, only the first keeps the order.
DEVICE void pass_idle(const AttentionParams& p) {
  if (blockIdx.x > 0) return;
  enter_stream_order(p);
  if constexpr (DECODE) leave_stream_order(p);
}

// Draws the first item of a block whose threads all load. If there is none, the block is done.
DEVICE bool start_block(const AttentionParams& p, Mailbox<2>& mailbox) {
  if (warp_index() == 0) draw_first_item(p, mailbox);
  __syncthreads();
  if (!exists(mailbox[0])) {
    pass_idle(p);
    return false;
  }
  if constexpr (PREFETCH_KEYS > 0) prefetch_keys(p, mailbox[0], threadIdx.x, THREADS);
  enter_stream_order(p);
  return true;
}
