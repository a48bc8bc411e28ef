// The Format of a cache with a byte for each value: FP8 or int8, times a scale for the tensor or for each head.
#pragma once
#include "formats/pieces.cuh"
#include "formats/row.cuh"
#include "formats/widen.cuh"

struct Format {
  static constexpr bool SCALED = true;
  static constexpr bool BLOCK_SCALED = false;
  static constexpr int PACKING = 2;
  static constexpr int BLOCK = PIECE;
  static constexpr float UNIT = 1;

  DEVICE static constexpr int code_bytes(int channels) { return channels; }
  DEVICE static constexpr int scale_bytes(int) { return 0; }

  using Stored = Vector<u32, 2>;  // 8 codes

  template <class Row> DEVICE static Stored read(Row row, int piece) { return load_nth<Stored>(row.codes, piece); }

  template <class To> DEVICE static Vector<u32, 4> widen(Stored stored) {
    return widen_piece(stored, [](u32 bytes, int pair) { return widen_codes<To>(bytes, pair); });
  }

  template <class To> DEVICE static Piece<To> restore(Stored stored, float scale) {
    return convert<CacheType, To>(stored, 1, scale);
  }

  template <class To> DEVICE static void unpack(u32* pairs, u32 word, SharedRow, SharedRow, int) {
    UNROLL for (int i = 0; i < PACKING; ++i) pairs[i] = widen_codes<To>(permute_bytes(word, 0, 0x3120), i);
  }

  DEVICE static void write(CacheRow row, int block, const float* x, float scale) {
    store(reinterpret_cast<Stored*>(row.codes) + block, narrow<CacheType>(x, 1 / scale));
  }
};
