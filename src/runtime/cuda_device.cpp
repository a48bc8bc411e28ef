#include "runtime/cuda_device.h"

#include <elf.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "runtime/driver.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

CUdeviceptr address(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }
CUstream handle(Stream stream) { return static_cast<CUstream>(stream); }

int attribute(const Driver& cuda, CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(cuda.cuDeviceGetAttribute(&value, which, device), "querying the GPU");
  return value;
}

int compute_capability(const Driver& cuda, CUdevice device) {
  return 10 * attribute(cuda, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(cuda, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

/// The CUDA release that built a cubin. Newer cubins name it in a note, and older ones in the ELF version.
std::string toolkit_of(std::string_view cubin) {
  constexpr std::string_view marker = "Cuda compilation tools, release ";
  if (const std::size_t at = cubin.find(marker); at != std::string_view::npos) {
    const std::string_view rest = cubin.substr(at + marker.size());
    return std::string(rest.substr(0, rest.find_first_not_of("0123456789.")));
  }
  Elf64_Ehdr header{};
  std::memcpy(&header, cubin.data(), std::min(sizeof header, cubin.size()));
  return header.e_version >= 100 ? formatted("{}.{}", header.e_version / 10, header.e_version % 10) : "(unknown)";
}

/// For destructors: the context may be gone already, and then so is what it held.
template <class Release>
void release_in(CUcontext context, Release release) noexcept {
  try {
    const ContextScope scope(context);
    release();
  } catch (const std::exception&) {
    return;
  }
}

class CudaFunction final : public Function {
 public:
  /// Takes ownership of the module.
  CudaFunction(CUcontext context, CUmodule module, LaunchRecord record)
      : context_(context), module_(module), record_(std::move(record)), launching_("launching " + record_.name) {}
  CudaFunction(const CudaFunction&) = delete;
  CudaFunction& operator=(const CudaFunction&) = delete;
  ~CudaFunction() override {
    release_in(context_, [&] { driver().cuModuleUnload(module_); });
  }

  /// Looking the function up ends lazy loading, so that the first launch can be captured in a graph.
  void prepare() {
    const Driver& cuda = driver();
    const std::string loading = "loading " + record_.name;
    check(cuda.cuModuleGetFunction(&function_, module_, record_.name.c_str()), loading.c_str());
    check(cuda.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, record_.shared_bytes),
          loading.c_str());
    // Kernels with one carve-out can share a multiprocessor, and need no reconfiguration between them.
    check(cuda.cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                  CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
          loading.c_str());
  }

  void launch(const Launch& launch) const override {
    if (launch.blocks == 0) return;
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;

    CUlaunchConfig config{};
    config.gridDimX = launch.blocks;
    config.blockDimX = record_.threads;
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
    config.sharedMemBytes = record_.shared_bytes;
    config.hStream = handle(launch.stream);
    config.attrs = &overlap;
    config.numAttrs = launch.order == Order::serial ? 0 : 1;

    void* argument = const_cast<void*>(launch.params);
    const ContextScope scope(context_);
    check(driver().cuLaunchKernelEx(&config, function_, &argument, nullptr), launching_.c_str());
  }

 private:
  CUcontext context_;
  CUmodule module_;
  CUfunction function_ = nullptr;
  LaunchRecord record_;
  std::string launching_;
};

class CudaDevice final : public Device {
 public:
  /// `context` is current.
  explicit CudaDevice(CUcontext context) : context_(context) {
    CUdevice device = 0;
    check(cuda_.cuCtxGetDevice(&device), "querying the GPU");
    std::array<char, 256> name{};
    check(cuda_.cuDeviceGetName(name.data(), name.size() - 1, device), "querying the GPU");
    info_ = {.name = name.data(),
             .compute_capability = compute_capability(cuda_, device),
             .sms = attribute(cuda_, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             .shared_bytes_per_block = attribute(cuda_, device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  }

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Compiler> compiler() const override { return nullptr; }

  std::unique_ptr<Function> load(const LaunchRecord& record, const std::string& code) override {
    if (record.shared_bytes > info_.shared_bytes_per_block) {
      fail(ErrorCode::unsupported, "{} needs {} bytes of shared memory, and {} has {}; plan for that GPU's own arch",
           record.name, record.shared_bytes, info_.name, info_.shared_bytes_per_block);
    }
    const ContextScope scope(context_);
    CUmodule module = nullptr;
    const CUresult result = cuda_.cuModuleLoadData(&module, code.data());
    if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
      fail(ErrorCode::device_failed,
           "the driver refused {}: it was compiled by CUDA {}, and the driver of {} (compute capability {}) supports "
           "CUDA {}.{}; compile for that GPU with an NVRTC of the driver's major version, or update the driver",
           record.name, toolkit_of(code), info_.name, info_.compute_capability, cuda_.version / 1000,
           cuda_.version % 1000 / 10);
    }
    check(result, ("loading " + record.name).c_str());
    auto function = std::make_unique<CudaFunction>(context_, module, record);
    function->prepare();
    return function;
  }

  void encode_tensor_map(void* map, const TensorMapShape& shape) const override {
    const CUtensorMapDataType type = shape.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                     : shape.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                                : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    constexpr std::array<cuuint32_t, 4> every_element{1, 1, 1, 1};
    CUtensorMap encoded;
    const ContextScope scope(context_);
    // Promoting reads to 256 bytes would cost an H200 7% of its bandwidth.
    const CUresult result = cuda_.cuTensorMapEncodeTiled(
        &encoded, type, shape.shape.size(), const_cast<void*>(shape.data), shape.shape.data(),
        shape.stride_bytes.data(), shape.box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
        CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS) {
      fail_driver_call(result, formatted("encoding a tensor map of shape {}, byte strides {} and box {}", shape.shape,
                                         shape.stride_bytes, shape.box)
                                   .c_str());
    }
    std::memcpy(map, &encoded, sizeof encoded);
  }

  void* allocate(std::size_t bytes) override {
    const ContextScope scope(context_);
    CUdeviceptr data = 0;
    check(cuda_.cuMemAlloc(&data, std::max<std::size_t>(bytes, 1)),
          formatted("allocating {} bytes of GPU memory", bytes).c_str());
    return reinterpret_cast<void*>(data);
  }

  void release(void* data) noexcept override {
    if (data != nullptr) release_in(context_, [&] { cuda_.cuMemFree(address(data)); });
  }

  // The driver has read pageable memory by the time that an asynchronous copy returns.
  void upload(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const ContextScope scope(context_);
    check(cuda_.cuMemcpyHtoDAsync(address(to), from, bytes, handle(stream)), "copying to the GPU");
  }

  void download(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const ContextScope scope(context_);
    if (bytes > 0) check(cuda_.cuMemcpyDtoHAsync(to, address(from), bytes, handle(stream)), "copying from the GPU");
    synchronize(stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const ContextScope scope(context_);
    check(cuda_.cuMemcpyDtoDAsync(address(to), address(from), bytes, handle(stream)), "copying on the GPU");
  }

  void fill(void* to, std::uint8_t value, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const ContextScope scope(context_);
    check(cuda_.cuMemsetD8Async(address(to), value, bytes, handle(stream)), "filling GPU memory");
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(context_);
    check(cuda_.cuStreamSynchronize(handle(stream)), "work on the GPU");
  }

 private:
  const Driver& cuda_ = driver();
  CUcontext context_;
  DeviceInfo info_;
};

}  // namespace

std::shared_ptr<Device> open_cuda_device() {
  const Driver& cuda = driver();
  CUcontext context = nullptr;
  check(cuda.cuCtxGetCurrent(&context), "reading the current CUDA context");
  if (context == nullptr) {
    CUdevice device = 0;
    if (cuda.cuDeviceGet(&device, 0) != CUDA_SUCCESS) fail(ErrorCode::no_device, "the NVIDIA driver sees no GPU");
    // Never released: the context stays current, and the caller may have put memory of its own there.
    check(cuda.cuDevicePrimaryCtxRetain(&context, device), "creating a CUDA context on GPU 0");
    check(cuda.cuCtxSetCurrent(context), "creating a CUDA context on GPU 0");
  }
  return std::make_shared<CudaDevice>(context);
}

std::optional<Arch> arch_for(int compute_capability) {
  if (compute_capability == 90) return Arch::sm_90a;
  if (compute_capability == 89) return Arch::sm_89;
  switch (compute_capability / 10) {
    case 8:
      return compute_capability >= 86 ? Arch::sm_86 : Arch::sm_80;
    case 10:
      return Arch::sm_100;
    case 12:
      return Arch::sm_120;
    default:
      return std::nullopt;
  }
}

std::optional<Arch> current_arch() {
  const Driver* cuda = driver_if_open();
  CUdevice device = 0;
  // This fails, with no side effect, if the driver is not initialised or the thread has no context.
  if (cuda == nullptr || cuda->cuCtxGetDevice(&device) != CUDA_SUCCESS) return std::nullopt;
  return arch_for(compute_capability(*cuda, device));
}

std::optional<Arch> installed_arch() {
  if (const std::optional<Arch> arch = current_arch()) return arch;
  try {
    CUdevice device = 0;
    if (driver().cuDeviceGet(&device, 0) != CUDA_SUCCESS) return std::nullopt;
    return arch_for(compute_capability(driver(), device));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace attnjit::detail
