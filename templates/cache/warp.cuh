// These kernels give each warp one item of work, and groups of adjacent lanes one row each.
#pragma once
#include "common/types.cuh"

// The shuffle tells the compiler that all lanes agree, which spares later shuffles their checks for divergence.
DEVICE int warp_in_grid() { return blockIdx.x * (THREADS / 32) + __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); }

template <int LANES> DEVICE int lane_in_group() { return threadIdx.x % LANES; }

template <int LANES> DEVICE int group_in_warp() { return threadIdx.x % 32 / LANES; }

// One bit for each lane of this lane's group.
template <int LANES> DEVICE u32 group_votes(bool vote) {
  return __ballot_sync(ALL_LANES, vote) >> group_in_warp<LANES>() * LANES & ALL_LANES >> (32 - LANES);
}

template <int LANES> DEVICE float group_max(float value) {
  UNROLL for (int bit = 1; bit < LANES; bit *= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, bit));
  return value;
}

template <int LANES> DEVICE float group_sum(float value) {
  UNROLL for (int bit = 1; bit < LANES; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
  return value;
}
