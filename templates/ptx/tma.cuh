// TMA: one thread copies a whole box of a tensor to shared memory.
#pragma once
#include "common/tensor_map.h"
#include "common/types.cuh"

constexpr u64 EVICT_NORMAL = 0x1000000000000000;  // L2 policies, as createpolicy encodes them
constexpr u64 EVICT_FIRST = 0x12F0000000000000;

// True in one lane of the warp.
DEVICE bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(chosen));
  return chosen;
}

// Coordinates are innermost first. The box's bytes count towards `barrier`, zeros from outside the tensor too.
DEVICE void tma_load(u32 to, const TensorMap& map, u32 barrier, int x0, int x1, int x2, int x3, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "l"(policy)
      : "memory");
}

// The same for adjacent bytes, a multiple of 16.
DEVICE void bulk_load(u32 to, const void* from, int bytes, u32 barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier)
               : "memory");
}

// Fetches the map itself, which is a kernel parameter, ahead of its first use.
DEVICE void tma_prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }
