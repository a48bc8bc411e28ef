// Global and shared memory. The emulator checks each `load` and `store`.
#pragma once
#include "common/types.cuh"

template <class T> DEVICE T load(const T* from) { return *from; }

template <class T> DEVICE void store(T* to, const T& value) { *to = value; }

// A load that may precede `wait_for_previous_kernel`. It goes past the L1 cache, which may be stale until then.
DEVICE int load_early(const int* from) {
  int value;
  asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

// Likewise, but it also drops the stale lines. That serves the whole block, after a barrier.
DEVICE int load_acquiring(const int* from) {
  int value;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

// Brings a line to the L2 cache. Later writes to it are seen all the same.
DEVICE void prefetch(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

extern __shared__ __align__(1024) u8 shared_bytes[];

// The block's dynamic shared memory.
template <class T> DEVICE T& shared_memory() { return *reinterpret_cast<T*>(shared_bytes); }

// The 32-bit address that copy, matrix and barrier instructions take.
DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

template <class T> DEVICE T load_shared(u32 from) { return *static_cast<const T*>(__cvta_shared_to_generic(from)); }

template <class T> DEVICE void store_shared(u32 to, const T& value) {
  *static_cast<T*>(__cvta_shared_to_generic(to)) = value;
}

// No instruction on a GPU. The emulator stops with a fault if the argument is false.
DEVICE void expect_in_bounds(bool) {}

// No instruction: what follows from the result is worked out here, and takes no registers outside the loop.
DEVICE u32 afresh(u32 value) {
  asm volatile("" : "+r"(value));
  return value;
}
