// The two products of attention over a warp's keys, as mma.sync instructions.
#pragma once
#include "ptx/matrix.cuh"
#include "ptx/mma.cuh"
#include "streaming/operands.cuh"

// A thread's part of the weighted sum of V. Of each chunk it holds 2 * PACKING adjacent channels of both its rows.
struct Sums {
  static constexpr int CHUNKS = 2 * StoredValues::SLICES;
  float values[CHUNKS * PACKING * 4] = {};

  DEVICE float at(int r, int chunk, int channel) const {
    return values[4 * (chunk * PACKING + channel % PACKING) + 2 * r + channel / PACKING];
  }
};

// scores = Q K'
DEVICE void multiply_keys(float (&scores)[WARP_KEYS / 2], const Queries& queries, StoredKeys keys) {
  const int lane = threadIdx.x % 32;
  UNROLL for (float& score : scores) score = 0;
  UNROLL for (int slice = 0; slice < StoredKeys::SLICES; ++slice) {
    UNROLL for (int first = 0; first < WARP_KEYS; first += 16) {
      u32 words[4], k[4 * PACKING];
      load_matrices(words, keys.at(first + lane / 16 * 8 + lane % 8, 32 * slice + lane / 8 % 2 * 16));
      UNROLL for (int i = 0; i < 4; ++i) {
        const SharedRow row = keys.row(first + i / 2 * 8 + lane / 4);
        Format::unpack<OperandType>(k + i * PACKING, words[i], row, row, 32 * slice + i % 2 * 16 + 4 * quad_lane());
      }
      UNROLL for (int i = 0; i < PACKING; ++i) {
        const u32(*q)[2] = queries.words + 2 * (slice * PACKING + i);
        const u32 a[4] = {q[0][0], q[0][1], q[1][0], q[1][1]};
        mma<OperandType>(scores + first / 2, a, k + 2 * i);
        mma<OperandType>(scores + first / 2 + 4, a, k + 2 * (PACKING + i));
      }
    }
  }
  UNROLL for (float& score : scores) score *= Format::UNIT;
}

// sums += weights V
DEVICE void multiply_values(Sums& sums, const u32 (&weights)[WARP_KEYS / 4], StoredValues values) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int first = 0; first < WARP_KEYS; first += 16) {
    UNROLL for (int slice = 0; slice < StoredValues::SLICES; ++slice) {
      u32 words[4], v[4][PACKING];
      load_matrices_transposed(words, values.at(first + lane % 16, 32 * slice + lane / 16 * 16));
      UNROLL for (int i = 0; i < 4; ++i) {
        const int key = first + i % 2 * 8 + 2 * quad_lane(), byte = 32 * slice + i / 2 * 16 + lane / 4 * 2;
        Format::unpack<ValueType>(v[i], words[i], values.row(key), values.row(key + 1), byte);
      }
      UNROLL for (int i = 0; i < 2 * PACKING; ++i) {
        const u32 b[2] = {v[i / PACKING * 2][i % PACKING], v[i / PACKING * 2 + 1][i % PACKING]};
        mma<ValueType>(sums.values + 4 * (2 * slice * PACKING + i), weights + first / 4, b);
      }
    }
  }
}
