// The CUDA driver, opened with dlopen so that the library links and plans on a machine that has none.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

namespace attnjit::detail {

// Each entry point with the version of its signature. The driver is asked for exactly that version.
#define ATTNJIT_DRIVER_CALLS(X)         \
  X(cuInit, 2000)                       \
  X(cuDriverGetVersion, 2020)           \
  X(cuGetErrorName, 6000)               \
  X(cuGetErrorString, 6000)             \
  X(cuDeviceGet, 2000)                  \
  X(cuDeviceGetName, 2000)              \
  X(cuDeviceGetAttribute, 2000)         \
  X(cuDevicePrimaryCtxRetain, 7000)     \
  X(cuCtxGetCurrent, 4000)              \
  X(cuCtxSetCurrent, 4000)              \
  X(cuCtxPushCurrent, 4000)             \
  X(cuCtxPopCurrent, 4000)              \
  X(cuCtxGetDevice, 2000)               \
  X(cuModuleLoadData, 2000)             \
  X(cuModuleUnload, 2000)               \
  X(cuModuleGetFunction, 2000)          \
  X(cuFuncSetAttribute, 9000)           \
  X(cuLaunchKernelEx, 11060)            \
  X(cuTensorMapEncodeTiled, 12000)      \
  X(cuMemAlloc, 3020)                   \
  X(cuMemFree, 3020)                    \
  X(cuMemcpyHtoDAsync, 3020)            \
  X(cuMemcpyDtoHAsync, 3020)            \
  X(cuMemcpyDtoDAsync, 3020)            \
  X(cuMemsetD8Async, 3020)              \
  X(cuStreamCreate, 2000)               \
  X(cuStreamDestroy, 4000)              \
  X(cuStreamSynchronize, 2000)          \
  X(cuStreamBeginCapture, 10010)        \
  X(cuStreamEndCapture, 10000)          \
  X(cuLaunchHostFunc, 10000)            \
  X(cuGraphInstantiateWithFlags, 11040) \
  X(cuGraphLaunch, 10000)               \
  X(cuGraphExecDestroy, 10000)          \
  X(cuGraphDestroy, 10000)              \
  X(cuEventCreate, 2000)                \
  X(cuEventDestroy, 4000)               \
  X(cuEventRecord, 2000)                \
  X(cuEventSynchronize, 2000)           \
  X(cuEventElapsedTime, 2000)

// cuda.h renames some of these with macros, such as cuMemAlloc to cuMemAlloc_v2. Members and callers are renamed alike.
struct Driver {
#define ATTNJIT_DECLARE(call, version) PFN_##call##_v##version call = nullptr;
  ATTNJIT_DRIVER_CALLS(ATTNJIT_DECLARE)
#undef ATTNJIT_DECLARE

  int version = 0;  ///< 13000 for CUDA 13.0.
};

/// Opens and initialises the driver on first use. Throws `no_device` if there is no driver or no GPU.
const Driver& driver();

/// The driver if something in this process has already opened it, else null. Never initialises it.
const Driver* driver_if_open();

[[noreturn]] void fail_driver_call(CUresult result, const char* doing);

/// Throws `device_failed` unless the call succeeded. `doing` completes "... failed", as in "allocating memory".
inline void check(CUresult result, const char* doing) {
  if (result != CUDA_SUCCESS) fail_driver_call(result, doing);
}

/// Makes a context current for one scope, and restores the thread's own afterwards.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

}  // namespace attnjit::detail
