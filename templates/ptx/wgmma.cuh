// wgmma: four warps start a 64-row product that runs in the background.
#pragma once
#include "common/types.cuh"

// Precedes the first product that uses registers which other instructions have written.
DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING committed groups are in flight.
template <int PENDING> DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// No instruction: it keeps the compiler from moving uses of an accumulator across a fence or a wait.
template <int N> DEVICE void pin(float (&d)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

// ptxas would move a wait ahead of arithmetic that is meant to run before it. It keeps this in its place, so `value`
// is worked out first. All it can do, for one value in four billion, is count an event for a profiler.
DEVICE void work_out(float value) {
  asm volatile("{ .reg .pred rare; setp.eq.f32 rare, %0, 0f7e123457; @rare pmevent 0; }" ::"f"(value) : "memory");
}

// A warpgroup gives up registers, or takes those that another gave up.
template <int REGISTERS> DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}
