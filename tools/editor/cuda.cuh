// What CUDA has built in, for an editor that reads a template as plain C++. Most of it is the emulator's.
#define __syncthreads sync_block  // Clang has one of its own
#define __grid_constant__
#define __shared__

// clang-format off
#include "../emulator/host/instructions.h"
#include "../emulator/host/builtins.cuh"
#include "../emulator/host/functions.cuh"
// clang-format on

unsigned long __cvta_generic_to_shared(const void* pointer);
void* __cvta_shared_to_generic(unsigned long address);
