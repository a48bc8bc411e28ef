// Scalar types and small helpers. Narrow floats are plain bit patterns.
#pragma once
#pragma nv_diag_suppress 177  // no kernel uses every constant of the files that it shares with others

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define INFINITE __uint_as_float(0x7f800000)
#define NOT_A_NUMBER __uint_as_float(0x7fffffff)

// clang-format off
struct F16   { u16 bits; static constexpr int BITS = 16; };
struct BF16  { u16 bits; static constexpr int BITS = 16; };
struct F32   { float value; static constexpr int BITS = 32; };
struct E4M3  { u8 bits;  static constexpr int BITS = 8; };
struct E5M2  { u8 bits;  static constexpr int BITS = 8; };
struct Int8  { u8 bits;  static constexpr int BITS = 8; };
struct NVFP4 { u8 pair;  static constexpr int BITS = 4; };
// clang-format on

template <class A, class B> constexpr bool SAME = false;
template <class A> constexpr bool SAME<A, A> = true;

// N values that move as one aligned access.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T at[N]; };

constexpr u32 ALL_LANES = 0xffffffff;
constexpr float LOG2_E = 1.4426950408889634f;
constexpr float LN_2 = 0.6931471805599453f;

DEVICE constexpr int ceil_div(int value, int step) { return (value + step - 1) / step; }
DEVICE constexpr int round_up(int value, int step) { return ceil_div(value, step) * step; }
DEVICE constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }
