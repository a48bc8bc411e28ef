constexpr u64 EVICT_NORMAL = 0x1000000000000000;
constexpr u64 EVICT_FIRST = 0x12F0000000000000;

inline bool elected(CALLER) {
  emulated::at(line).exchange("elected", ~0u, 0);
  return threadIdx.x % 32 == 31;
}

inline void tma_load(u32 to, const TensorMap& map, u32 barrier, int x0, int x1, int x2, int x3, u64, CALLER) {
  const int coordinates[] = {x0, x1, x2, x3};
  emulated::at(line).tma_load(to, &map, barrier, coordinates);
}

inline void bulk_load(u32 to, const void* from, int bytes, u32 barrier, CALLER) {
  emulated::at(line).bulk_load(to, from, bytes, barrier);
}

inline void tma_prefetch(const TensorMap&) {}
