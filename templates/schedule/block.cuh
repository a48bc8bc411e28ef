// Sums over the scheduler's one block.
#pragma once
#include "common/types.cuh"

constexpr int WARPS = THREADS / 32;

struct Prefix {
  int before;  // the sum over the earlier threads
  int total;
};

// A sum in two halves, with a barrier between them that several sums can share.
class BlockSum {
 public:
  // `of_warps` is shared memory that no thread may still be reading.
  DEVICE BlockSum(int value, int (&of_warps)[WARPS]) : warp_sums(of_warps) {
    const int lane = threadIdx.x % 32;
    int running = value;
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      const int earlier = __shfl_up_sync(ALL_LANES, running, distance);
      if (lane >= distance) running += earlier;
    }
    if (lane == 31) of_warps[threadIdx.x / 32] = running;
    before = running - value;
  }

  DEVICE Prefix finish() const {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = lane < WARPS ? warp_sums[lane] : 0;
    return {__reduce_add_sync(ALL_LANES, lane < warp ? sum : 0) + before, __reduce_add_sync(ALL_LANES, sum)};
  }

 private:
  const int* warp_sums;
  int before;  // within the warp
};

DEVICE Prefix block_prefix(int value, int (&warp_sums)[WARPS]) {
  const BlockSum sum(value, warp_sums);
  __syncthreads();
  return sum.finish();
}

DEVICE float warp_sum(float value) {
  UNROLL for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

DEVICE float block_sum(float value, float (&warp_sums)[WARPS]) {
  const float of_warp = warp_sum(value);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = of_warp;
  __syncthreads();
  return warp_sum(threadIdx.x % 32 < WARPS ? warp_sums[threadIdx.x % 32] : 0);
}
