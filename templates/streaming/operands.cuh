// ldmatrix moves stored bytes as if they were 16-bit values, so a word arrives with 2 * PACKING elements in it. They
// are widened in registers, into pairs that take one element from each half of the word.
#pragma once
#include "attention/fragment.cuh"
#include "attention/widen.cuh"
#include "streaming/ring.cuh"

constexpr int PACKING = 16 / CacheType::BITS;

// NVFP4 elements come out this many times too small, which keeps their block scales within f16.
constexpr float OPERAND_UNIT = BLOCK_SCALED ? 256.0f : 1.0f;

// `block_scales` has a byte for each half of the word.
template <class To>
DEVICE void unpack(u32* pairs, u32 word, u32 block_scales) {
  if constexpr (BLOCK_SCALED) {
    // A code's bits become the sign, the lowest exponent bits and the highest mantissa bit. The scale mends the bias.
    constexpr int MANTISSA_BITS = SAME<To, F16> ? 10 : 7, BIAS = SAME<To, F16> ? 15 : 127;
    constexpr u32 MEND = twice((2 * BIAS - 9) << MANTISSA_BITS);
    const u32 scales = fma_pair<To>(widen_pair<E4M3, To>(block_scales, 0), MEND, 0);
    UNROLL for (int i = 0; i < PACKING; ++i) {
      const int shift = MANTISSA_BITS - 1 - 4 * i;
      const u32 magnitudes = (shift > 0 ? word << shift : word >> -shift) & twice(7 << (MANTISSA_BITS - 1));
      pairs[i] = fma_pair<To>(magnitudes | (word << (12 - 4 * i) & twice(0x8000)), scales, 0);
    }
  } else if constexpr (PACKING == 2) {
    UNROLL for (int i = 0; i < PACKING; ++i) pairs[i] = widen_pair<CacheType, To>(permute_bytes(word, 0, 0x3120), i);
  } else {
    pairs[0] = word;
  }
}

// The left operand of Q K', with its channels in the order that `unpack` gives those of K.
struct Queries {
  static constexpr int CHUNKS = 2 * StoredKeys::SLICES;  // of 16 stored bytes
  u32 words[CHUNKS * PACKING][2];

  template <class Stored = QueryType>
  DEVICE void read(const AttentionParams& p, const WorkItem& item) {
    using Piece = Vector<Stored, 2 * PACKING>;
    UNROLL for (int r = 0; r < 2; ++r) {
      const QueryRow query = query_row(item, fragment_row(r));
      const Piece* row = address<Piece>(p.q, item.request.index, item.request.q_start + query.token, query.head);
      UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        const int index = 4 * chunk + quad_lane();
        const bool live = fragment_row(r) < item.rows && index < HEAD_DIM / (2 * PACKING);
        const Piece piece = live ? load(row + index) : Piece{};
        UNROLL for (int i = 0; i < PACKING; ++i) {
          u32& word = words[chunk * PACKING + i][r];
          word = piece.at[i].bits | u32{piece.at[i + PACKING].bits} << Stored::BITS;
          if constexpr (Stored::BITS == 8) word = widen_pair<Stored, OperandType>(word, 0);
        }
      }
    }
  }
};
