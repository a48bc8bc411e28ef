// The Format of a cache that holds the values themselves.
#pragma once
#include "formats/pieces.cuh"
#include "formats/row.cuh"

struct Format {
  static constexpr bool SCALED = false;        // whether a factor for the tensor, or for each head, applies
  static constexpr bool BLOCK_SCALED = false;  // whether each row comes with scales of its own
  static constexpr int PACKING = 1;            // channels in 16 stored bits
  static constexpr int BLOCK = PIECE;          // channels that are written together
  static constexpr float UNIT = 1;             // what a 1 that `unpack` gives stands for

  DEVICE static constexpr int code_bytes(int channels) { return channels * (CacheType::BITS / 8); }
  DEVICE static constexpr int scale_bytes(int) { return 0; }

  // A piece of 8 channels, with whatever it takes to convert it.
  using Stored = Piece<CacheType>;

  template <class Row> DEVICE static Stored read(Row row, int piece) { return load_nth<Stored>(row.codes, piece); }

  // To an operand of the tensor cores, still without the tensor's scale.
  template <class To> DEVICE static Stored widen(Stored stored) { return stored; }

  // To the real values.
  template <class To> DEVICE static Piece<To> restore(Stored stored, float scale) {
    if constexpr (SAME<CacheType, To>) {
      return stored;
    } else {
      return convert<CacheType, To>(stored, 1, scale);
    }
  }

  // Makes PACKING operand pairs of a word whose halves lie at `byte` of two rows. Each pair has a channel of both.
  template <class To> DEVICE static void unpack(u32* pairs, u32 word, SharedRow, SharedRow, int) { pairs[0] = word; }

  // Stores the real values `x` as one of a row's blocks.
  DEVICE static void write(CacheRow row, int block, const float* x, float) {
    store(reinterpret_cast<Stored*>(row.codes) + block, narrow<CacheType>(x));
  }
};
