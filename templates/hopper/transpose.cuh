// FP8 wgmma wants V with its keys adjacent, so V lands in a staging slot and the producer transposes it.
// Each warp moves the 32 keys that it fetched.
#pragma once
#include "attention/paging.cuh"
#include "ptx/math.cuh"
#include "ptx/matrix.cuh"

static_assert(KEYS == 128 && LOADERS == 128, "a row of the result is one panel");

// Keys come out as 0 1 8 9, 2 3 10 11 and so on, which is the order in which a quad holds their weights.
DEVICE void transpose_values(KeyTile staged, KeyTile transposed) {
  const int lane = threadIdx.x % 32, first_key = threadIdx.x / 32 * 32;
  // Half of the rows of a matrix are even channels and half are odd ones, so that they fall in different banks.
  const u32 one = lane < 16 ? 0x6420 : 0x7531, other = one ^ 0x1111;
  const int matrix = lane / 8, row = lane % 8;
  const u32 to = transposed.at(2 * row + (row / 4 ^ matrix % 2), first_key + matrix / 2 * 16);
  __syncwarp();
  UNROLL for (int channel = 0; channel < V_DIM; channel += 16) {
    u32 pairs[4];  // each word holds two channels of two keys
    load_matrices_transposed(pairs, staged.at(first_key + lane, channel));
    const u32 words[4] = {permute_bytes(pairs[0], pairs[1], one), permute_bytes(pairs[0], pairs[1], other),
                          permute_bytes(pairs[2], pairs[3], one), permute_bytes(pairs[2], pairs[3], other)};
    store_matrices(to + channel * PANEL_WIDTH, words);
  }
}
