// The Format of a cache in which each row has scales of its own: FP8 or int8 codes, with a scale for each SCALE_BLOCK
// of them or one for all. The last TAIL channels of K are not quantised, and are stored apart as BF16.
#pragma once
#include "formats/pieces.cuh"
#include "formats/row.cuh"
#include "formats/widen.cuh"

struct Format {
  static constexpr bool SCALED = false;
  static constexpr bool BLOCK_SCALED = true;
  static constexpr int PACKING = 2;
  static constexpr int BLOCK = PIECE;
  static constexpr float UNIT = 1;

  DEVICE static constexpr int code_bytes(int channels) { return channels == HEAD_DIM ? channels - TAIL : channels; }
  DEVICE static constexpr int scale_bytes(int channels) {
    const int blocks = block_of(code_bytes(channels) - 1) + 1;
    return E8M0_SCALES ? round_up(blocks, 4) : 4 * blocks;
  }

  struct Stored {
    Vector<u32, 4> words;  // 8 codes in the first two, or 8 values of the tail
    float scale;
    bool in_tail;
  };

  template <class Row> DEVICE static Stored read(Row row, int piece) {
    if (is_in_tail(piece)) return {load_nth<Piece<BF16>>(row.tail, piece - FIRST_OF_TAIL), 1, true};
    const Codes codes = load_nth<Codes>(row.codes, piece);
    return {{codes.at[0], codes.at[1]}, scale_at(row, piece * PIECE)};
  }

  template <class To> DEVICE static Vector<u32, 4> widen(Stored stored) {
    if (stored.in_tail) return SAME<To, BF16> ? stored.words : convert<BF16, To>(stored.words, 1, 1);
    return widen_piece({stored.words.at[0], stored.words.at[1]}, [&](u32 bytes, int pair) {
      return times<To>(widen_codes<To>(bytes, pair), stored.scale, stored.scale);
    });
  }

  template <class To> DEVICE static Piece<To> restore(Stored stored, float) {
    if (stored.in_tail) return convert<BF16, To>(stored.words, 1, 1);
    return convert<CacheType, To>({stored.words.at[0], stored.words.at[1]}, stored.scale, 1);
  }

  template <class To> DEVICE static void unpack(u32* pairs, u32 word, SharedRow low, SharedRow high, int byte) {
    UNROLL for (int i = 0; i < PACKING; ++i) {
      pairs[i] =
          times<To>(widen_codes<To>(permute_bytes(word, 0, 0x3120), i), scale_at(low, byte), scale_at(high, byte));
    }
  }

  DEVICE static bool is_in_tail(int piece) { return TAIL > 0 && piece >= FIRST_OF_TAIL; }

  // The scale with which a block's largest magnitude takes the largest code. E8M0 rounds it up to a power of two.
  DEVICE static float scale_for(float largest) {
    const float scale = fmaxf(largest / (SAME<CacheType, Int8> ? 127 : 448), 1e-6f);
    return E8M0_SCALES ? __uint_as_float((__float_as_uint(scale) + 0x7fffff) & 0x7f800000) : scale;
  }

  DEVICE static void write(CacheRow row, int piece, const float* x, float scale) {
    if (is_in_tail(piece))
      return store(reinterpret_cast<Piece<BF16>*>(row.tail) + piece - FIRST_OF_TAIL, narrow<BF16>(x));
    const Piece<CacheType> codes = narrow<CacheType>(x, 1 / scale);
    store(reinterpret_cast<Codes*>(row.codes) + piece, Codes{codes.at[0], codes.at[1]});
    const int block = block_of(piece * PIECE);
    if (piece * PIECE != block * SCALE_BLOCK) return;
    if constexpr (E8M0_SCALES) {
      store(reinterpret_cast<u8*>(row.scales) + block, static_cast<u8>(__float_as_uint(scale) >> 23));
    } else {
      store(reinterpret_cast<float*>(row.scales) + block, scale);
    }
  }

 private:
  static constexpr int FIRST_OF_TAIL = (HEAD_DIM - TAIL) / PIECE;

  struct alignas(gcd(ROW_ALIGNMENT, 8)) Codes {
    u32 at[2];
  };

  DEVICE static constexpr int block_of(int channel) { return SCALE_BLOCK > 0 ? channel / SCALE_BLOCK : 0; }

  template <class Row> DEVICE static float scale_at(Row row, int channel) {
    if constexpr (E8M0_SCALES) return __uint_as_float(u32{load_nth<u8>(row.scales, block_of(channel))} << 23);
    return load_nth<float>(row.scales, block_of(channel));
  }

  // A scale rounded to 16 bits would shift a whole block the same way, so BF16 takes it in two parts.
  template <class To> DEVICE static u32 times(u32 pair, float first, float second) {
    if constexpr (SAME<To, F16>) return pack<F16>(decode<F16>(pair) * first, decode<F16>(pair >> 16) * second);
    const u32 rounded = pack<BF16>(first, second);
    const u32 rest = pack<BF16>(first - decode<BF16>(rounded), second - decode<BF16>(rounded >> 16));
    return fma_pair<BF16>(pair, rounded, E8M0_SCALES ? 0 : fma_pair<BF16>(pair, rest, 0));
  }
};
