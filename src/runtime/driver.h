// The CUDA driver, opened with dlopen so that the library links and plans on a machine that has none.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <exception>
#include <memory>

namespace attnjit::detail {

// Each entry point with the version of its signature. The driver is asked for exactly that version.
#define ATTNJIT_DRIVER_CALLS(X)               \
  X(cuInit, 2000)                             \
  X(cuDriverGetVersion, 2020)                 \
  X(cuGetErrorName, 6000)                     \
  X(cuGetErrorString, 6000)                   \
  X(cuDeviceGet, 2000)                        \
  X(cuDeviceGetName, 2000)                    \
  X(cuDeviceGetAttribute, 2000)               \
  X(cuDevicePrimaryCtxRetain, 7000)           \
  X(cuCtxGetCurrent, 4000)                    \
  X(cuCtxSetCurrent, 4000)                    \
  X(cuCtxPushCurrent, 4000)                   \
  X(cuCtxPopCurrent, 4000)                    \
  X(cuCtxGetDevice, 2000)                     \
  X(cuLibraryLoadData, 12000)                 \
  X(cuLibraryGetKernel, 12000)                \
  X(cuKernelGetFunction, 12000)               \
  X(cuKernelSetAttribute, 12000)              \
  X(cuLaunchKernelEx, 11060)                  \
  X(cuTensorMapEncodeTiled, 12000)            \
  X(cuMemAlloc, 3020)                         \
  X(cuMemFree, 3020)                          \
  X(cuMemHostAlloc, 2020)                     \
  X(cuMemFreeHost, 2000)                      \
  X(cuMemcpyHtoDAsync, 3020)                  \
  X(cuMemcpyDtoHAsync, 3020)                  \
  X(cuMemcpyDtoDAsync, 3020)                  \
  X(cuMemsetD8Async, 3020)                    \
  X(cuStreamCreate, 2000)                     \
  X(cuStreamDestroy, 4000)                    \
  X(cuStreamSynchronize, 2000)                \
  X(cuStreamWaitEvent, 3020)                  \
  X(cuStreamIsCapturing, 10000)               \
  X(cuStreamGetCaptureInfo, 10010)            \
  X(cuThreadExchangeStreamCaptureMode, 10010) \
  X(cuStreamBeginCapture, 10010)              \
  X(cuStreamEndCapture, 10000)                \
  X(cuLaunchHostFunc, 10000)                  \
  X(cuGraphInstantiateWithFlags, 11040)       \
  X(cuGraphLaunch, 10000)                     \
  X(cuGraphExecDestroy, 10000)                \
  X(cuGraphDestroy, 10000)                    \
  X(cuEventCreate, 2000)                      \
  X(cuEventDestroy, 4000)                     \
  X(cuEventRecord, 2000)                      \
  X(cuEventQuery, 2000)                       \
  X(cuEventSynchronize, 2000)                 \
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

/// A GPU, and the context that serves threads which have none of their own on it.
struct Home {
  CUdevice device = 0;
  CUcontext context = nullptr;
};

/// Makes sure that the current context is on a GPU. One that is there already, such as a green context, stays current.
class ContextScope {
 public:
  explicit ContextScope(const Home& home);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

/// Lets this thread allocate, free and load while a graph is being captured, which would otherwise end the capture.
class BesideCapture {
 public:
  BesideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// For destructors, which a garbage collector may run at any time. The context may be gone, and with it what it held.
template <class Release>
void release_in(const Home& home, Release release) noexcept {
  try {
    const ContextScope scope(home);
    const BesideCapture beside;
    release();
  } catch (const std::exception&) {
    return;
  }
}

using OwnedEvent = std::shared_ptr<CUevent_st>;

/// An event of the current context that completes with the stream's present work.
OwnedEvent record_event(CUstream stream);

}  // namespace attnjit::detail
