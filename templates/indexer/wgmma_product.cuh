// dots = K Q', for a group's 64 keys and the COLUMNS rows of Q from `first_row`.
#pragma once
#include "hopper/descriptor.cuh"
#include "indexer/operands.cuh"
#include "ptx/barrier.cuh"
#include "ptx/wgmma_shapes.cuh"

// Between the writes of Q and the barrier that follows them.
DEVICE void publish_queries() { fence_async_proxy(); }

template <class Work>
DEVICE void multiply(float (&dots)[COLUMNS / 2], const Keys& keys, QueryTile queries, int first_row, Work meanwhile) {
  const Descriptor q(queries.base);
  wgmma_fence();
  UNROLL for (int i = 0; i < SLICES; ++i) {
    wgmma<false>(OperandType{}, dots, keys.slices[i],
                 q.from_row(first_row).at(slice_offset<TILE_TOKENS * PADDED_HEADS>(i)), i > 0);
  }
  wgmma_commit();
  meanwhile();
  wgmma_wait<0>();
  pin(dots);
}
