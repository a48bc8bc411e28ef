inline void copy_async(u32 to, const void* from, bool live, CALLER) {
  emulated::at(line).copy_async(to, from, 16, live);
}

template <int BYTES>
inline void copy_async_narrow(u32 to, const void* from, bool live, CALLER) {
  static_assert(BYTES == 4 || BYTES == 8);
  emulated::at(line).copy_async(to, from, BYTES, live);
}

inline void commit_copies(CALLER) { emulated::at(line).commit_copies(); }

template <int PENDING>
inline void wait_for_copies(CALLER) {
  emulated::at(line).wait_for_copies(PENDING);
}
