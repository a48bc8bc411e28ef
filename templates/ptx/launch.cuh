// Dependent launch: a kernel may start while the previous one of its stream still runs.
#pragma once
#include "common/types.cuh"

// Returns once the previous kernel has finished and its writes are visible.
DEVICE void wait_for_previous_kernel() {
  if constexpr (DEPENDENT_LAUNCH) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// The next kernel may start once every block has called this or ended.
DEVICE void let_next_kernel_start() {
  if constexpr (DEPENDENT_LAUNCH) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}
