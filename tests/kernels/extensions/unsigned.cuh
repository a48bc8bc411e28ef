// The Format of a cache of unsigned bytes, in which 128 stands for 0.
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

  using Stored = Vector<u32, 2>;

  // From four of these codes to int8, or back.
  DEVICE static u32 flip(u32 bytes) { return bytes ^ 0x80808080; }
  DEVICE static Stored flip(Stored piece) { return {{flip(piece.at[0]), flip(piece.at[1])}}; }

  template <class Row> DEVICE static Stored read(Row row, int piece) { return load_nth<Stored>(row.codes, piece); }

  template <class To> DEVICE static Vector<u32, 4> widen(Stored stored) {
    return widen_piece(flip(stored), [](u32 bytes, int pair) { return widen_int8<To>(bytes, pair); });
  }

  template <class To> DEVICE static Piece<To> restore(Stored stored, float scale) {
    return convert<Int8, To>(flip(stored), 1, scale);
  }

  template <class To> DEVICE static void unpack(u32* pairs, u32 word, SharedRow, SharedRow, int) {
    UNROLL for (int i = 0; i < PACKING; ++i) pairs[i] = widen_int8<To>(permute_bytes(flip(word), 0, 0x3120), i);
  }

  DEVICE static void write(CacheRow row, int block, const float* x, float scale) {
    store(reinterpret_cast<Stored*>(row.codes) + block, flip(narrow<Int8>(x, 1 / scale)));
  }
};
