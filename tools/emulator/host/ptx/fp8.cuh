inline u32 e4m3_pair_to_f16(u32 four_codes, int pair) {
  const u32 codes = four_codes >> 16 * pair & 0xffff;
  const auto widen = [](u32 code) { return emulated::Half::encode(emulated::FloatE4M3::decode(code), false); };
  return widen(codes & 0xff) | widen(codes >> 8) << 16;
}

inline u16 pack_e4m3(float first, float second) {
  return emulated::FloatE4M3::encode(first, true) | emulated::FloatE4M3::encode(second, true) << 8;
}

inline u16 pack_e5m2(float first, float second) {
  return emulated::FloatE5M2::encode(first, true) | emulated::FloatE5M2::encode(second, true) << 8;
}
