namespace emulated {

template <class T, bool B_TRANSPOSED, int N>
inline void start_product(float (&d)[N], const u32* a_registers, u64 a, u64 b, bool accumulate, int line) {
  static_assert(__is_same(T, F16) || __is_same(T, BF16) || (__is_same(T, E4M3) && !B_TRANSPOSED));
  static_assert(N % 4 == 0 && N <= 128, "a product has up to 256 columns, in steps of 8");
  constexpr Format format = __is_same(T, F16) ? Format::f16 : __is_same(T, BF16) ? Format::bf16 : Format::e4m3;
  at(line).wgmma({format, B_TRANSPOSED, accumulate, 2 * N, d, a_registers, a, b});
}

}  // namespace emulated

template <bool B_TRANSPOSED, class T, int N>
inline void wgmma(T, float (&d)[N], u64 a, u64 b, bool accumulate, CALLER) {
  emulated::start_product<T, B_TRANSPOSED>(d, nullptr, a, b, accumulate, line);
}

template <bool B_TRANSPOSED, class T, int N>
inline void wgmma(T, float (&d)[N], const u32* a, u64 b, bool accumulate, CALLER) {
  emulated::start_product<T, B_TRANSPOSED>(d, a, 0, b, accumulate, line);
}

inline void wgmma_fence(CALLER) { emulated::at(line).exchange("wgmma_fence", ~0u, 0); }

inline void wgmma_commit(CALLER) { emulated::at(line).wgmma_commit(); }

template <int PENDING>
inline void wgmma_wait(CALLER) {
  emulated::at(line).wgmma_wait(PENDING);
}

template <int N>
inline void pin(float (&)[N]) {}

template <int REGISTERS>
inline void shrink_registers(CALLER) {
  emulated::at(line).set_registers(REGISTERS, false);
}

template <int REGISTERS>
inline void grow_registers(CALLER) {
  emulated::at(line).set_registers(REGISTERS, true);
}

inline void work_out(float) {}
