// Rows move in pieces of 8 channels. These functions convert between a stored piece and floats.
#pragma once
#include "formats/minifloat.cuh"
#include "ptx/fp8.cuh"
#include "ptx/math.cuh"

constexpr int PIECE = 8;

template <class T> using Piece = Vector<u32, PIECE * T::BITS / 32>;

// One element, from the low bits of `code`.
template <class T> DEVICE float decode(u32 code) { return to_float(T{static_cast<u16>(code)}); }

template <> DEVICE float decode<F32>(u32 code) { return __uint_as_float(code); }

template <> DEVICE float decode<E4M3>(u32 code) {
  if constexpr (FP8_CONVERSIONS) return decode<F16>(e4m3_pair_to_f16(code, 0));
  return (code & 0x7f) == 0x7f ? NOT_A_NUMBER : SoftE4M3::decode(code);
}

template <> DEVICE float decode<E5M2>(u32 code) { return decode<F16>(code << 8); }

template <> DEVICE float decode<Int8>(u32 code) { return static_cast<signed char>(code); }

// Two elements of 16 bits or fewer, the first in the low bits.
template <class T> DEVICE u32 encode_pair(float first, float second) { return pack<T>(first, second); }

template <> DEVICE u32 encode_pair<E4M3>(float first, float second) {
  if constexpr (FP8_CONVERSIONS) return pack_e4m3(first, second);
  return SoftE4M3::encode(first) | SoftE4M3::encode(second) << 8;
}

template <> DEVICE u32 encode_pair<E5M2>(float first, float second) {
  if constexpr (FP8_CONVERSIONS) return pack_e5m2(first, second);
  return SoftE5M2::encode(first) | SoftE5M2::encode(second) << 8;
}

template <> DEVICE u32 encode_pair<Int8>(float first, float second) {
  const auto code = [](float x) { return max(-128, min(__float2int_rn(x), 127)) & 0xff; };
  return code(first) | code(second) << 8;
}

template <class T> DEVICE float element(const Piece<T>& piece, int i) {
  return decode<T>(piece.at[i * T::BITS / 32] >> i * T::BITS % 32);
}

// `x[0]` to `x[7]`, each times `factor`.
template <class T> DEVICE Piece<T> narrow(const float* x, float factor = 1) {
  Piece<T> piece{};
  UNROLL for (int i = 0; i < PIECE; i += 2) {
    piece.at[i * T::BITS / 32] |= encode_pair<T>(x[i] * factor, x[i + 1] * factor) << i * T::BITS % 32;
  }
  return piece;
}

template <> DEVICE Piece<F32> narrow<F32>(const float* x, float factor) {
  Piece<F32> piece;
  UNROLL for (int i = 0; i < PIECE; ++i) piece.at[i] = __float_as_uint(x[i] * factor);
  return piece;
}

// A piece as another type, each element times `block_scale` and then times `scale`.
template <class From, class To> DEVICE Piece<To> convert(const Piece<From>& piece, float block_scale, float scale) {
  float x[PIECE];
  UNROLL for (int j = 0; j < PIECE; ++j) x[j] = element<From>(piece, j) * block_scale;
  return narrow<To>(x, scale);
}
