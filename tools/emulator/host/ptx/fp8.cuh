inline u32 e4m3_pair_to_f16(u32 four_codes, int pair) {
  const u32 codes = four_codes >> 16 * pair & 0xffff;
  const auto widen = [](u32 code) { return emulated::Half::encode(emulated::FloatE4M3::decode(code), false); };
  return widen(codes & 0xff) | widen(codes >> 8) << 16;
}

template <class T>
inline u16 pack_fp8(float first, float second) {
  static_assert(SAME<T, E4M3> || SAME<T, E5M2>);
  const auto encode = SAME<T, E4M3> ? emulated::FloatE4M3::encode : emulated::FloatE5M2::encode;
  return encode(first, true) | encode(second, true) << 8;
}
