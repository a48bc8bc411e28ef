// A libcuda.so.1 with two GPUs that run nothing. It keeps the driver's rules for contexts, cubins, copies and captures,
// and notes what it is asked to do. STAND_IN_CAPABILITY, such as 86, chooses the model, and CUDA_DISABLE_PTX_JIT
// is heeded. It serves one thread at a time.
#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct CUctx_st {
  std::string name;
  int device;
};

struct CUlib_st {
  int built_for;  // 0 for PTX.
  std::map<std::string, CUkernel> kernels{};
};

struct CUkern_st {
  std::string name;
  CUlibrary library;
  std::map<int, int> shared_bytes{};  // By device.
};

struct CUstream_st {};
struct CUgraph_st {};
struct CUgraphExec_st {};

struct CUevent_st {
  CUstream stream = nullptr;
  std::size_t after = 0;  // The copies that have been queued by then.
};

namespace {

struct State {
  std::string log;
  std::deque<CUctx_st> contexts{{"primary0", 0}, {"primary1", 1}};
  std::deque<CUlib_st> libraries;
  std::deque<CUkern_st> kernels;
  std::map<const char*, std::size_t> pinned;
  std::vector<std::function<void()>> copies;  // They are made only when the host waits.
  std::size_t copies_done = 0;
  bool initialised = false;
  bool capturing = false, capture_is_spoilt = false;
  CUstream captured = nullptr;
};

State& state() {
  static auto& one = *new State;
  return one;
}

thread_local std::vector<CUcontext> context_stack{nullptr};
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

int capability() { return std::atoi(std::getenv("STAND_IN_CAPABILITY")); }
bool is_jetson() { return capability() == 87 || capability() == 110; }
int shared_limit() {
  return 1024 * (capability() == 80 || capability() == 87 ? 163 : capability() >= 90 && capability() < 120 ? 227 : 99);
}
std::string text(const void* handle) { return std::to_string(reinterpret_cast<std::uintptr_t>(handle)); }
void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult note(const std::string& line) {
  state().log += line + "\n";
  return CUDA_SUCCESS;
}

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult destroy(Handle handle) {
  delete handle;
  return CUDA_SUCCESS;
}

/// A call that ends a capture, unless the thread has said that it knows better.
void unsafe_call() { state().capture_is_spoilt |= state().capturing && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED; }

CUresult wait_for_gpu() {
  unsafe_call();
  State& s = state();
  while (s.copies_done < s.copies.size()) s.copies[s.copies_done++]();
  return note("wait");
}

CUresult queue_copy(void* to, const void* from, std::size_t bytes) {
  state().copies.emplace_back([=] { std::memcpy(to, from, bytes); });
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* out, CUdevice_attribute which, CUdevice) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 8},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_limit()},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, is_jetson() || capability() == 121}};
  return values.contains(which) ? give(out, values.at(which)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult load_ptx(CUlibrary* out) {
  if (std::getenv("CUDA_DISABLE_PTX_JIT") != nullptr) return CUDA_ERROR_JIT_COMPILATION_DISABLED;
  unsafe_call();
  *out = &state().libraries.emplace_back(CUlib_st{0});
  return note("load PTX");
}

CUresult load_library(CUlibrary* out, const unsigned char* cubin) {
  if (std::string_view(reinterpret_cast<const char*>(cubin)).starts_with(".version 8.0\n.target sm_80\n"))
    return load_ptx(out);
  constexpr int abi_version = 8, flags = 48;  // Offsets in the ELF header.
  if (std::memcmp(cubin, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  unsafe_call();
  *out = &state().libraries.emplace_back(CUlib_st{cubin[flags + (cubin[abi_version] >= 8 ? 1 : 0)]});
  return note("load sm_" + std::to_string((*out)->built_for));
}

CUresult get_kernel(CUkernel* out, CUlibrary library, const char* name) {
  CUkernel& kernel = library->kernels[name];
  if (kernel == nullptr) kernel = &state().kernels.emplace_back(CUkern_st{name, library});
  return give(out, kernel);
}

CUresult get_function(CUfunction* out, CUkernel kernel) {
  const int built_for = kernel->library->built_for;
  const bool runs =
      is_jetson() ? built_for == capability() : built_for / 10 == capability() / 10 && built_for <= capability();
  if (context_stack.back() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return runs || built_for == 0 ? give(out, nullptr) : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult set_attribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice device) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  return value <= shared_limit() ? give(&kernel->shared_bytes[device], value) : CUDA_ERROR_INVALID_VALUE;
}

CUresult launch(const CUlaunchConfig* config, CUkernel kernel) {
  const CUctx_st* context = context_stack.back();
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const bool fits =
      config->gridDimX > 0 && static_cast<int>(config->sharedMemBytes) <= kernel->shared_bytes[context->device];
  if (!fits || (config->numAttrs > 0 && capability() < 90)) return CUDA_ERROR_INVALID_VALUE;
  return note("launch " + kernel->name + " in " + context->name + " on " + text(config->hStream) +
              (config->numAttrs > 0 ? " early" : ""));
}

CUresult allocate(void** out, std::size_t bytes) {
  unsafe_call();
  return give(out, std::aligned_alloc(256, (bytes + 255) / 256 * 256));
}

CUresult allocate_pinned(void** out, std::size_t bytes) {
  allocate(out, bytes);
  state().pinned[static_cast<const char*>(*out)] = bytes;
  return note("pin");
}

CUresult release(void* data) {
  wait_for_gpu();
  state().pinned.erase(static_cast<const char*>(data));
  std::free(data);
  return note("free");
}

CUresult upload(CUdeviceptr to, const char* from, std::size_t bytes) {
  const auto holds = [&](const auto& buffer) {
    return buffer.first <= from && from + bytes <= buffer.first + buffer.second;
  };
  queue_copy(pointer(to), from, bytes);
  note("upload " + std::to_string(bytes));
  return std::ranges::any_of(state().pinned, holds) ? CUDA_SUCCESS : wait_for_gpu();
}

CUresult end_capture(CUstream, CUgraph* out) {
  state().capturing = false;
  return std::exchange(state().capture_is_spoilt, false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : give(out, nullptr);
}

template <class Function>
void* entry(Function function) {
  return reinterpret_cast<void*>(+function);
}

std::map<std::string, void*> entry_points() {
  return {
      {"cuInit", entry([] { return give(&state().initialised, true); })},
      {"cuDriverGetVersion", entry([](int* out) { return give(out, 13000); })},
      {"cuDeviceGet",
       entry([](int* out, int ordinal) { return ordinal < 2 ? give(out, ordinal) : CUDA_ERROR_INVALID_DEVICE; })},
      {"cuDeviceGetName", entry([](char* out, int size) {
         std::strncpy(out, "stand-in", size);
         return CUDA_SUCCESS;
       })},
      {"cuDeviceGetAttribute", entry(get_attribute)},
      {"cuDevicePrimaryCtxRetain",
       entry([](CUcontext* out, int device) { return give(out, &state().contexts.at(device)); })},
      {"cuCtxGetCurrent", entry([](CUcontext* out) { return give(out, context_stack.back()); })},
      {"cuCtxSetCurrent", entry([](CUcontext context) { return give(&context_stack.back(), context); })},
      {"cuCtxPushCurrent", entry([](CUcontext context) { return give(&context_stack.emplace_back(), context); })},
      {"cuCtxPopCurrent", entry([](CUcontext* out) {
         *out = context_stack.back();
         context_stack.pop_back();
         return CUDA_SUCCESS;
       })},
      {"cuCtxGetDevice", entry([](int* out) {
         return context_stack.back() ? give(out, context_stack.back()->device) : CUDA_ERROR_INVALID_CONTEXT;
       })},
      {"cuLibraryLoadData", entry(load_library)},
      {"cuLibraryGetKernel", entry(get_kernel)},
      {"cuKernelGetFunction", entry(get_function)},
      {"cuKernelSetAttribute", entry(set_attribute)},
      {"cuLaunchKernelEx", entry(launch)},
      {"cuTensorMapEncodeTiled", entry([] { return capability() >= 90 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED; })},
      {"cuMemAlloc", entry(allocate)},
      {"cuMemFree", entry(release)},
      {"cuMemHostAlloc", entry(allocate_pinned)},
      {"cuMemFreeHost", entry(release)},
      {"cuMemcpyHtoDAsync", entry(upload)},
      {"cuMemcpyDtoDAsync", entry([](void* to, const void* from, std::size_t bytes) {
         queue_copy(to, from, bytes);
         return note("copy");
       })},
      {"cuMemcpyDtoHAsync", entry(queue_copy)},
      {"cuMemsetD8Async", entry([](void* to, unsigned char value, std::size_t bytes) {
         std::memset(to, value, bytes);
         return CUDA_SUCCESS;
       })},
      {"cuStreamCreate", entry([](CUstream* out) { return give(out, new CUstream_st); })},
      {"cuStreamDestroy", entry(destroy<CUstream>)},
      {"cuStreamSynchronize", entry(wait_for_gpu)},
      {"cuStreamWaitEvent", entry([](CUstream stream, CUevent event) {
         return note("order " + text(stream) + " after " + text(event->stream));
       })},
      {"cuStreamBeginCapture", entry([](CUstream stream) {
         state().capturing = true;
         return give(&state().captured, stream);
       })},
      {"cuStreamEndCapture", entry(end_capture)},
      {"cuStreamIsCapturing",
       entry([](CUstream stream, int* out) { return give(out, state().capturing && stream == state().captured); })},
      {"cuThreadExchangeStreamCaptureMode",
       entry([](CUstreamCaptureMode* mode) { return give(mode, std::exchange(capture_mode, *mode)); })},
      {"cuGraphInstantiateWithFlags", entry([](CUgraphExec* out) { return give(out, new CUgraphExec_st); })},
      {"cuGraphLaunch", entry([] { return note("replay"); })},
      {"cuGraphExecDestroy", entry(destroy<CUgraphExec>)},
      {"cuGraphDestroy", entry(destroy<CUgraph>)},
      {"cuEventCreate", entry([](CUevent* out) { return give(out, new CUevent_st); })},
      {"cuEventDestroy", entry(destroy<CUevent>)},
      {"cuEventRecord", entry([](CUevent event, CUstream stream) {
         return give(event, CUevent_st{stream, state().copies.size()});
       })},
      {"cuEventQuery", entry([](CUevent event) {
         unsafe_call();
         return event->after <= state().copies_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
       })},
      {"cuEventSynchronize", entry(wait_for_gpu)},
  };
}

}  // namespace

extern "C" {

CUresult cuGetProcAddress_v2(const char* symbol, void** out, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
  static const std::map<std::string, void*> known = entry_points();
  return give(out, known.contains(symbol) ? known.at(symbol) : entry([] { return CUDA_ERROR_NOT_SUPPORTED; }));
}

/// What has happened since the last call, a line for each load, launch, upload, wait and the like.
const char* stand_in_take_log() {
  static std::string taken;
  return (taken = std::exchange(state().log, "")).c_str();
}

int stand_in_is_initialised() { return state().initialised ? 1 : 0; }

/// Makes a new context current, as entering a green context does.
void stand_in_enter_context(const char* name, int device) {
  context_stack.push_back(&state().contexts.emplace_back(CUctx_st{name, device}));
}

}  // extern "C"
