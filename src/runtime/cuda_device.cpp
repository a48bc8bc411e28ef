#include "runtime/cuda_device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "jit/target.h"
#include "runtime/cuda_function.h"
#include "runtime/driver.h"
#include "runtime/staging.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

CUdeviceptr address(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }
CUstream handle(Stream stream) { return static_cast<CUstream>(stream); }

DeviceInfo describe_gpu(const Driver& cuda, CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(cuda.cuDeviceGetAttribute(&value, which, device), "querying the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(cuda.cuDeviceGetName(name.data(), name.size() - 1, device), "querying the GPU");
  return {.name = name.data(),
          .compute_capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .sms = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          .integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
          .ordinal = device};
}

/// The context is never released, since the caller may have put memory of its own there.
Home primary_home(int ordinal) {
  Home home;
  if (driver().cuDeviceGet(&home.device, ordinal) != CUDA_SUCCESS) {
    fail(ErrorCode::no_device, "the NVIDIA driver sees no GPU {}", ordinal);
  }
  check(driver().cuDevicePrimaryCtxRetain(&home.context, home.device), "creating a CUDA context");
  return home;
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const Home& home) : home_(home), info_(describe_gpu(cuda_, home.device)), staging_(home) {}

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Compiler> compiler() const override { return nullptr; }

  std::unique_ptr<Function> load(const LaunchRecord& record, const std::string& code) override {
    return load_cuda_function(home_, info_, record, code);
  }

  void encode_tensor_map(void* map, const TensorMapShape& shape) const override {
    const CUtensorMapDataType type = shape.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                     : shape.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                                : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    constexpr std::array<cuuint32_t, 4> every_element{1, 1, 1, 1};
    CUtensorMap encoded;
    const ContextScope scope(home_);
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
    const ContextScope scope(home_);
    const BesideCapture beside;
    CUdeviceptr data = 0;
    check(cuda_.cuMemAlloc(&data, std::max<std::size_t>(bytes, 1)),
          formatted("allocating {} bytes of GPU memory", bytes).c_str());
    return reinterpret_cast<void*>(data);
  }

  void release(void* data) noexcept override {
    if (data != nullptr) release_in(home_, [&] { cuda_.cuMemFree(address(data)); });
  }

  void queue_uploads(std::span<const Upload> uploads, Stream stream) override {
    staging_.upload(uploads, handle(stream));
  }

  void upload(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const ContextScope scope(home_);
    if (bytes > 0) check(cuda_.cuMemcpyHtoDAsync(address(to), from, bytes, handle(stream)), "copying to the GPU");
    synchronize(stream);
  }

  void download(void* to, const void* from, std::size_t bytes, Stream stream) override {
    const ContextScope scope(home_);
    if (bytes > 0) check(cuda_.cuMemcpyDtoHAsync(to, address(from), bytes, handle(stream)), "copying from the GPU");
    synchronize(stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const ContextScope scope(home_);
    check(cuda_.cuMemcpyDtoDAsync(address(to), address(from), bytes, handle(stream)), "copying on the GPU");
  }

  void fill(void* to, std::uint8_t value, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const ContextScope scope(home_);
    check(cuda_.cuMemsetD8Async(address(to), value, bytes, handle(stream)), "filling GPU memory");
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(home_);
    check(cuda_.cuStreamSynchronize(handle(stream)), "work on the GPU");
  }

  bool is_capturing(Stream stream) const override {
    const ContextScope scope(home_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = cuda_.cuStreamIsCapturing(handle(stream), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;  // The default stream, beside a blocking one.
    check(result, "querying a stream");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  std::optional<std::uint64_t> capture_id(Stream stream) const override {
    const ContextScope scope(home_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    check(cuda_.cuStreamGetCaptureInfo(handle(stream), &status, &id), "querying a stream");
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? std::optional<std::uint64_t>(id) : std::nullopt;
  }

  void order_after(Stream stream, Stream other) override {
    const ContextScope scope(home_);
    check(cuda_.cuStreamWaitEvent(handle(stream), record_event(handle(other)).get(), 0), "ordering two streams");
  }

 private:
  const Driver& cuda_ = driver();
  Home home_;
  DeviceInfo info_;
  Staging staging_;
};

}  // namespace

std::shared_ptr<Device> open_cuda_device() {
  const Driver& cuda = driver();
  Home home;
  check(cuda.cuCtxGetCurrent(&home.context), "reading the current CUDA context");
  if (home.context == nullptr) {
    home = primary_home(0);
    check(cuda.cuCtxSetCurrent(home.context), "creating a CUDA context");
  } else {
    check(cuda.cuCtxGetDevice(&home.device), "querying the GPU");
  }
  return std::make_shared<CudaDevice>(home);
}

std::shared_ptr<Device> open_primary_context(int ordinal) {
  return std::make_shared<CudaDevice>(primary_home(ordinal));
}

std::optional<Arch> current_arch() {
  const Driver* cuda = driver_if_open();
  CUdevice device = 0;
  // This fails, with no side effect, if the driver is not initialised or the thread has no context.
  if (cuda == nullptr || cuda->cuCtxGetDevice(&device) != CUDA_SUCCESS) return std::nullopt;
  return arch_for(describe_gpu(*cuda, device));
}

std::optional<Arch> installed_arch() {
  if (const std::optional<Arch> arch = current_arch()) return arch;
  try {
    CUdevice device = 0;
    if (driver().cuDeviceGet(&device, 0) != CUDA_SUCCESS) return std::nullopt;
    return arch_for(describe_gpu(driver(), device));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace attnjit::detail
