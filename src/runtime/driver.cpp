#include "runtime/driver.h"

#include <dlfcn.h>

#include <string>

#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr const char* library_name = "libcuda.so.1";

Driver resolve(void* library) {
  const auto get_address = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  if (get_address == nullptr) {
    fail(ErrorCode::no_device, "the NVIDIA driver predates CUDA 12; attnjit needs driver 525 or later");
  }
  const auto find = [&](const char* symbol, int version) {
    void* address = nullptr;
    const CUresult result = get_address(symbol, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (result != CUDA_SUCCESS || address == nullptr) {
      fail(ErrorCode::no_device, "{} has no {}; attnjit needs NVIDIA driver 525 or later", library_name, symbol);
    }
    return address;
  };

  Driver calls;
#define ATTNJIT_RESOLVE(call, version) calls.call = reinterpret_cast<PFN_##call##_v##version>(find(#call, version));
  ATTNJIT_DRIVER_CALLS(ATTNJIT_RESOLVE)
#undef ATTNJIT_RESOLVE
  calls.cuDriverGetVersion(&calls.version);
  return calls;
}

/// The library stays open for the life of the process.
const Driver& opened() {
  static const Driver calls = [] {
    void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail(ErrorCode::no_device, "no NVIDIA driver found ({})", dlerror());
    return resolve(library);
  }();
  return calls;
}

std::string describe_result(CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  opened().cuGetErrorName(result, &name);
  opened().cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr) return formatted("CUDA error {}", static_cast<int>(result));
  return formatted("{} ({})", text, name);
}

}  // namespace

const Driver& driver() {
  static const Driver& calls = []() -> const Driver& {
    const CUresult result = opened().cuInit(0);
    if (result != CUDA_SUCCESS) fail(ErrorCode::no_device, "no usable GPU: {}", describe_result(result));
    return opened();
  }();
  return calls;
}

const Driver* driver_if_open() {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  dlclose(library);
  try {
    return &opened();
  } catch (const Error&) {
    return nullptr;
  }
}

void fail_driver_call(CUresult result, const char* doing) {
  fail(ErrorCode::device_failed, "{} failed: {}", doing, describe_result(result));
}

ContextScope::ContextScope(const Home& home) {
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "reading the current CUDA context");
  if (current == home.context) return;
  CUdevice device = 0;
  if (current != nullptr && driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device == home.device) return;
  check(driver().cuCtxPushCurrent(home.context), "entering the CUDA context that the kernels were loaded in");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

OwnedEvent record_event(CUstream stream) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
  OwnedEvent owned(event, driver().cuEventDestroy);
  check(driver().cuEventRecord(event, stream), "recording an event");
  return owned;
}

}  // namespace attnjit::detail
