inline void mbarrier_init(u32 barrier, int arrivals, CALLER) { emulated::at(line).mbarrier_init(barrier, arrivals); }

inline void mbarrier_arrive(u32 barrier, CALLER) { emulated::at(line).mbarrier_arrive(barrier, 0); }

inline void mbarrier_arrive_expecting(u32 barrier, int bytes, CALLER) {
  emulated::at(line).mbarrier_arrive(barrier, bytes);
}

inline void mbarrier_arrive_after_copies(u32 barrier, CALLER) {
  emulated::at(line).mbarrier_arrive_after_copies(barrier);
}

inline void mbarrier_wait(u32 barrier, int parity, CALLER) { emulated::at(line).mbarrier_wait(barrier, parity); }

inline void barrier_sync(int id, int threads, CALLER) { emulated::at(line).named_barrier(id, threads, true); }

inline void barrier_arrive(int id, int threads, CALLER) { emulated::at(line).named_barrier(id, threads, false); }

inline void fence_async_proxy(CALLER) { emulated::at(line).fence_async_proxy(); }
