template <class T>
inline T load(const T* from, CALLER) {
  emulated::at(line).check_global(from, sizeof(T), alignof(T), false);
  return *from;
}

template <class T>
inline void store(T* to, const T& value, CALLER) {
  emulated::at(line).check_global(to, sizeof(T), alignof(T), true);
  *to = value;
}

inline int load_early(const int* from, CALLER) {
  emulated::at(line).check_bounds(from, sizeof(int), alignof(int), false);
  return *from;
}

inline int load_acquiring(const int* from, CALLER) {
  emulated::at(line).acquire();
  return load_early(from, line);
}

inline void prefetch(const void* from, CALLER) { emulated::at(line).check_bounds(from, 1, 1, false); }

template <class T>
inline T& shared_memory(CALLER) {
  return *static_cast<T*>(emulated::at(line).shared_pointer(emulated::shared_base, sizeof(T), 1, false));
}

inline u32 shared_address(const void* pointer, CALLER) { return emulated::at(line).shared_address(pointer); }

template <class T>
inline T load_shared(u32 from, CALLER) {
  return *static_cast<const T*>(emulated::at(line).shared_pointer(from, sizeof(T), alignof(T), false));
}

template <class T>
inline void store_shared(u32 to, const T& value, CALLER) {
  *static_cast<T*>(emulated::at(line).shared_pointer(to, sizeof(T), alignof(T), true)) = value;
}

inline void expect_in_bounds(bool inside, CALLER) {
  if (!inside) emulated::at(line).trap("a hook's index is out of bounds");
}

inline u32 afresh(u32 value) { return value; }
