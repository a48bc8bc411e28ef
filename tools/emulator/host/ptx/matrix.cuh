inline void load_matrices(u32* to, u32 row, CALLER) { emulated::at(line).load_matrices(to, row, false); }

inline void load_matrices_transposed(u32* to, u32 row, CALLER) { emulated::at(line).load_matrices(to, row, true); }

inline void store_matrices(u32 row, const u32* from, CALLER) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    const u32 to = __shfl_sync(~0u, row, 8 * matrix + emulated::lane() / 4, 32, line) + emulated::lane() % 4 * 4;
    *static_cast<u32*>(emulated::at(line).shared_pointer(to, sizeof(u32), alignof(u32), true)) = from[matrix];
  }
}
