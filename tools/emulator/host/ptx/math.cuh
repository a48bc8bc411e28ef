namespace emulated {

inline float flush_to_zero(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

// The GPU first divides by 2 pi in fp32, which is why large angles lose accuracy.
inline double reduce_angle(float x) { return 6.283185307179586 * (x * 0.15915494f); }

template <class T>
inline u32 encode(double value) {
  static_assert(__is_same(T, F16) || __is_same(T, BF16));
  return __is_same(T, F16) ? Half::encode(value, false) : BFloat::encode(value, false);
}

}  // namespace emulated

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }
inline float fast_log2(float x) { return log2f(emulated::flush_to_zero(x)); }
inline float fast_reciprocal(float x) { return emulated::flush_to_zero(1 / emulated::flush_to_zero(x)); }
inline float fast_tanh(float x) { return tanhf(x); }
inline float fast_sin(float x) { return sin(emulated::reduce_angle(x)); }
inline float fast_cos(float x) { return cos(emulated::reduce_angle(x)); }

template <class T>
__attribute__((noinline)) u32 pack(float first, float second) {
  return emulated::encode<T>(first) | emulated::encode<T>(second) << 16;
}

template <class T>
inline float to_float(T x) {
  static_assert(__is_same(T, F16) || __is_same(T, BF16));
  return __is_same(T, F16) ? emulated::Half::decode(x.bits) : __uint_as_float(u32{x.bits} << 16);
}

template <class T>
__attribute__((noinline)) u32 fma_pair(u32 a, u32 b, u32 c) {
  u32 result = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    const auto half = [=](u32 pair) -> double { return to_float(T{u16(pair >> shift)}); };
    result |= emulated::encode<T>(half(a) * half(b) + half(c)) << shift;
  }
  return result;
}

inline u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const u8 byte = (u64{high} << 32 | low) >> selector % 8 * 8;
    result |= u32(selector & 8 ? byte / 128 * 255 : byte) << 8 * i;
  }
  return result;
}

inline float masked(float x, u32 bits, u32 bit) { return (bits & bit) != 0 ? x : -__builtin_inff(); }
