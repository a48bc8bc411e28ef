template <class T>
inline void mma(float* d, const u32* a, const u32* b, CALLER) {
  emulated::at(line).mma(__is_same(T, F16) ? emulated::Format::f16 : emulated::Format::bf16, d, a, b);
}
