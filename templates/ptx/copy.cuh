// cp.async: one thread's asynchronous copies from global to shared memory.
#pragma once
#include "common/types.cuh"

// Copies 16 bytes. Unless `live`, it reads nothing and writes zeros.
DEVICE void copy_async(u32 to, const void* from, bool live) {
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p;}" ::"r"(to),
               "l"(from), "r"(u32{live})
               : "memory");
}

// Likewise for 4 or 8 bytes.
template <int BYTES> DEVICE void copy_async_narrow(u32 to, const void* from, bool live) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES), "r"(live ? BYTES : 0)
               : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are in flight.
template <int PENDING> DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
