// FP8 wgmma wants V with its keys adjacent, so V lands in a staging slot and the producer transposes it.
// Each warp moves the 32 keys that it fetched.
#pragma once
#include "attention/tile.cuh"
#include "ptx/math.cuh"
#include "ptx/matrix.cuh"

static_assert(!FP8_PRODUCTS || (KEYS == LOADERS), "a warp has 32 keys");

// Keys come out as 0 1 8 9, 2 3 10 11 and so on, which is the order in which a quad holds their weights.
DEVICE void transpose_values(KeyTile staged, TransposedTile transposed) {
  const int lane = threadIdx.x % 32, first_key = threadIdx.x / 32 * 32;
  // Half of the rows of a matrix are even channels and half are odd ones, so that they fall in different banks.
  const u32 one = lane < 16 ? 0x6420 : 0x7531, other = one ^ 0x1111;
  const int matrix = lane / 8, row = lane % 8;
  const u32 to = transposed.at(2 * row + (row / 4 ^ matrix % 2), first_key + matrix / 2 * 16);
  __syncwarp();
  u32 pairs[V_DIM / 16][4];  // each word holds two channels of two keys; all are read first, so that the reads overlap
  UNROLL for (int i = 0; i < V_DIM / 16; ++i) load_matrices_transposed(pairs[i], staged.at(first_key + lane, 16 * i));
  UNROLL for (int i = 0; i < V_DIM / 16; ++i) {
    const u32* in = pairs[i];
    const u32 words[4] = {permute_bytes(in[0], in[1], one), permute_bytes(in[0], in[1], other),
                          permute_bytes(in[2], in[3], one), permute_bytes(in[2], in[3], other)};
    store_matrices(to + 16 * i * PANEL_WIDTH, words);
  }
}
