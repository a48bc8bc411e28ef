// The Format of an NVFP4 cache: 4 bits for each value, an E4M3 scale for each 16, and a scale for the tensor or head.
#pragma once
#include "formats/pieces.cuh"
#include "formats/row.cuh"
#include "formats/widen.cuh"

template <> DEVICE float decode<NVFP4>(u32 code) { return SoftE2M1::decode(code); }

template <> DEVICE u32 encode_pair<NVFP4>(float first, float second) {
  return SoftE2M1::encode(first) | SoftE2M1::encode(second) << 4;
}

struct Format {
  static constexpr bool SCALED = true;
  static constexpr bool BLOCK_SCALED = true;
  static constexpr int PACKING = 4;
  static constexpr int BLOCK = 16;
  static constexpr float UNIT = 256;  // `unpack` gives values this many times too small, so its scales fit f16

  DEVICE static constexpr int code_bytes(int channels) { return channels / 2; }
  DEVICE static constexpr int scale_bytes(int channels) { return channels / BLOCK; }

  struct Stored {
    u32 codes, block_scale;  // of 8 channels
  };

  template <class Row> DEVICE static Stored read(Row row, int piece) {
    return {load_nth<u32>(row.codes, piece), load_nth<u8>(row.scales, piece / 2)};
  }

  // A code's magnitude indexes a table of the bytes of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
  template <class To> DEVICE static Vector<u32, 4> widen(Stored stored) {
    const u32 codes = stored.codes, scale = widen_e4m3<To>(stored.block_scale * 0x0101, 0);
    Vector<u32, 4> wide;
    UNROLL for (int half = 0; half < 2; ++half) {
      const u32 magnitudes = (codes & 0x77777777) >> 16 * half;
      const u32 signs = permute_bytes(codes << 4, codes, half == 0 ? 0x5140 : 0x7362) & 0x80808080;
      const u32 high = signs | (SAME<To, F16> ? permute_bytes(0x3e3c3800, 0x46444240, magnitudes)
                                              : permute_bytes(0x3f3f3f00, 0x40404040, magnitudes));
      const u32 low = SAME<To, F16> ? 0 : permute_bytes(0xc0800000, 0xc0804000, magnitudes);
      wide.at[2 * half] = fma_pair<To>(permute_bytes(low, high, 0x5140), scale, 0);
      wide.at[2 * half + 1] = fma_pair<To>(permute_bytes(low, high, 0x7362), scale, 0);
    }
    return wide;
  }

  template <class To> DEVICE static Piece<To> restore(Stored stored, float scale) {
    return convert<NVFP4, To>({stored.codes}, decode<E4M3>(stored.block_scale), scale);
  }

  // A code's bits become the sign, the lowest exponent bits and the highest mantissa bit. The scale mends the bias.
  template <class To> DEVICE static void unpack(u32* pairs, u32 word, SharedRow low, SharedRow high, int byte) {
    constexpr int MANTISSA_BITS = SAME<To, F16> ? 10 : 7, EXPONENT_BIAS = SAME<To, F16> ? 15 : 127;
    constexpr u32 MEND = twice((2 * EXPONENT_BIAS - 9) << MANTISSA_BITS);
    const int block = byte / code_bytes(BLOCK);
    const u32 block_scales = load_nth<u8>(low.scales, block) + 0x100 * load_nth<u8>(high.scales, block);
    const u32 scales = fma_pair<To>(widen_e4m3<To>(block_scales, 0), MEND, 0);
    UNROLL for (int i = 0; i < PACKING; ++i) {
      const int shift = MANTISSA_BITS - 1 - 4 * i;
      const u32 magnitudes = (shift > 0 ? word << shift : word >> -shift) & twice(7 << (MANTISSA_BITS - 1));
      pairs[i] = fma_pair<To>(magnitudes | (word << (12 - 4 * i) & twice(0x8000)), scales, 0);
    }
  }

  DEVICE static void write(CacheRow row, int block, const float* x, float scale) {
    const float global = 1 / scale;
    float largest = 0;
    UNROLL for (int j = 0; j < BLOCK; ++j) largest = fmaxf(largest, fabsf(x[j]));
    const u8 block_scale = encode_pair<E4M3>(global * largest / 6, 0);
    Vector<u32, 2> codes{};
    if (block_scale != 0) {
      const float factor = 1 / (decode<E4M3>(block_scale) / global);
      codes = {narrow<NVFP4>(x, factor).at[0], narrow<NVFP4>(x + PIECE, factor).at[0]};
    }
    store(reinterpret_cast<Vector<u32, 2>*>(row.codes) + block, codes);
    store(reinterpret_cast<u8*>(row.scales) + block, block_scale);
  }
};
