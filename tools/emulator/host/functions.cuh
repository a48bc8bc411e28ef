// CUDA's mathematical and bit functions, which kernels and hooks call.

// Each C function comes in three forms: name(double), namef(float) and name(float).
#define UNARY(name)                                 \
  extern "C" double name(double) noexcept;          \
  extern "C" float name##f(float) noexcept;         \
  inline float name(float x) { return name##f(x); } \
  template <class Integer>                          \
  inline double name(Integer x) {                   \
    return name(double(x));                         \
  }
#define BINARY(name)                                            \
  extern "C" double name(double, double) noexcept;              \
  extern "C" float name##f(float, float) noexcept;              \
  inline float name(float x, float y) { return name##f(x, y); } \
  template <class X, class Y>                                   \
  inline double name(X x, Y y) {                                \
    return name(double(x), double(y));                          \
  }
// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor)
UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fdim) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(nextafter)
BINARY(pow) BINARY(remainder)
// clang-format on
#undef UNARY
#undef BINARY

                        extern "C" {
  double fma(double, double, double) noexcept;
  float fmaf(float, float, float) noexcept;
  double ldexp(double, int) noexcept;
  float ldexpf(float, int) noexcept;
  float scalbnf(float, int) noexcept;
  float frexpf(float, int*) noexcept;
  float modff(float, float*) noexcept;
  int ilogbf(float) noexcept;
  long lrintf(float) noexcept;
  long lroundf(float) noexcept;
  long long llrintf(float) noexcept;
  long long llroundf(float) noexcept;
  void sincos(double, double*, double*) noexcept;
  void sincosf(float, float*, float*) noexcept;
  int printf(const char*, ...);
}

inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float sinpif(float x) { return sin(3.141592653589793 * x); }
inline float cospif(float x) { return cos(3.141592653589793 * x); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
inline float normcdff(float x) { return erfc(-0.7071067811865476 * x) / 2; }
inline float fdividef(float a, float b) { return a / b; }

inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
inline float __fdividef(float a, float b) { return fabsf(b) > 0x1p126f ? a * 0 : a / b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }

// As in CUDA, mixed arguments take their common type, and a NaN loses to a number.
template <class A, class B>
constexpr auto min(A a, B b) -> decltype(a + b) {
  return b < a || a != a ? b : a;
}
template <class A, class B>
constexpr auto max(A a, B b) -> decltype(a + b) {
  return b > a || a != a ? b : a;
}
template <class T>
constexpr T abs(T x) {
  return x <= 0 ? 0 - x : x;
}
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

inline unsigned __float_as_uint(float x) { return emulated::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return emulated::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return emulated::bit_cast<float>(x); }
inline float __int_as_float(int x) { return emulated::bit_cast<float>(x); }
inline float __int2float_rn(int x) { return x; }
inline float __uint2float_rn(unsigned x) { return x; }
inline int __float2int_rz(float x) { return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : int(max(x, -0x1p31f)); }
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline int __mulhi(int a, int b) { return 1ll * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t{a} * b >> 64; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (1ull * high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return by >= 32 ? low : __funnelshift_l(low, high, by);
}
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
