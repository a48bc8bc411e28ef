#include "runtime/cuda_function.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

#include "support/digest.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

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

/// A library's kernel belongs to no context: it runs in that of its stream, or else in the current one.
class CudaFunction final : public Function {
 public:
  CudaFunction(const Home& home, CUkernel kernel, LaunchRecord record)
      : home_(home), kernel_(kernel), record_(std::move(record)), launching_("launching " + record_.name) {}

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
    config.hStream = static_cast<CUstream>(launch.stream);
    config.attrs = &overlap;
    config.numAttrs = launch.order == Order::serial ? 0 : 1;

    void* argument = const_cast<void*>(launch.params);
    const ContextScope scope(home_);
    check(driver().cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(kernel_), &argument, nullptr),
          launching_.c_str());
  }

 private:
  Home home_;
  CUkernel kernel_;
  LaunchRecord record_;
  std::string launching_;
};

/// Libraries by the digest of their cubin and by their shared memory, which is an attribute that all users see.
CUresult library_of(CUlibrary* library, const LaunchRecord& record, const std::string& cubin) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<std::pair<std::string, int>, CUlibrary>;
  const std::pair key(digest(cubin), record.shared_bytes);
  const std::lock_guard lock(mutex);
  if (const auto found = loaded.find(key); found != loaded.end()) {
    *library = found->second;
    return CUDA_SUCCESS;
  }
  const CUresult result = driver().cuLibraryLoadData(library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (result == CUDA_SUCCESS) loaded.emplace(key, *library);
  return result;
}

}  // namespace

std::unique_ptr<Function> load_cuda_function(const Home& home, const DeviceInfo& gpu, const LaunchRecord& record,
                                             const std::string& cubin) {
  const Driver& cuda = driver();
  if (record.shared_bytes > gpu.shared_bytes_per_block) {
    fail(ErrorCode::unsupported, "{} needs {} bytes of shared memory, and {} has {}; plan for that GPU's own arch",
         record.name, record.shared_bytes, gpu.name, gpu.shared_bytes_per_block);
  }
  const auto succeeds = [&](CUresult result) {
    if (result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND || result == CUDA_ERROR_JIT_COMPILATION_DISABLED) {
      fail(ErrorCode::no_compiler, "the driver cannot compile the PTX of {}", record.name);
    }
    if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
      fail(ErrorCode::device_failed,
           "the driver refused {}: it was compiled by CUDA {}, and the driver of {} (compute capability {}) supports "
           "CUDA {}.{}; compile for that GPU with an NVRTC of the driver's major version, or update the driver",
           record.name, toolkit_of(cubin), gpu.name, gpu.compute_capability, cuda.version / 1000,
           cuda.version % 1000 / 10);
    }
    check(result, ("loading " + record.name).c_str());
  };
  const ContextScope scope(home);
  const BesideCapture beside;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  succeeds(library_of(&library, record, cubin));
  succeeds(cuda.cuLibraryGetKernel(&kernel, library, record.name.c_str()));
  succeeds(cuda.cuKernelGetFunction(&function, kernel));  // This ends lazy loading.
  succeeds(cuda.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, record.shared_bytes, kernel,
                                     home.device));
  // Kernels with one carve-out can share a multiprocessor, and need no reconfiguration between them.
  succeeds(cuda.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                     CU_SHAREDMEM_CARVEOUT_MAX_SHARED, kernel, home.device));
  return std::make_unique<CudaFunction>(home, kernel, record);
}

}  // namespace attnjit::detail
