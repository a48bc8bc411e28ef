inline void load_matrices(u32* to, u32 row, CALLER) { emulated::at(line).load_matrices(to, row, false); }

inline void load_matrices_transposed(u32* to, u32 row, CALLER) { emulated::at(line).load_matrices(to, row, true); }
