// The few CUDA driver calls that the example needs. An engine has its own allocator and links the driver; this opens it
// with dlopen only so that the example also builds and starts on a machine without one.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

class Gpu {
 public:
  /// Makes the primary context of GPU 0 current. Returns false if there is no driver or no GPU.
  bool open() {
    driver_ = dlopen("libcuda.so.1", RTLD_NOW);
    int device = 0;
    if (driver_ == nullptr || status("cuInit", 0U) != 0 || status("cuDeviceGet", &device, 0) != 0) return false;
    void* context = nullptr;
    call("cuDevicePrimaryCtxRetain", &context, device);
    call("cuCtxSetCurrent", context);
    return true;
  }

  /// The memory lasts until the process ends.
  void* allocate(std::size_t bytes) const {
    void* data = nullptr;
    call("cuMemAlloc_v2", &data, bytes);
    return data;
  }

  template <class T>
  void* upload(const std::vector<T>& values) const {
    void* data = allocate(values.size() * sizeof(T));
    call("cuMemcpyHtoD_v2", data, values.data(), values.size() * sizeof(T));
    return data;
  }

  /// Waits for the default stream.
  template <class T>
  std::vector<T> download(const void* data, std::size_t count) const {
    std::vector<T> values(count);
    call("cuMemcpyDtoH_v2", values.data(), data, count * sizeof(T));
    return values;
  }

 private:
  template <class... Args>
  int status(const char* name, Args... args) const {
    return reinterpret_cast<int (*)(Args...)>(dlsym(driver_, name))(args...);
  }

  template <class... Args>
  void call(const char* name, Args... args) const {
    if (const int error = status(name, args...); error != 0) {
      throw std::runtime_error(std::string(name) + " failed with CUDA error " + std::to_string(error));
    }
  }

  void* driver_ = nullptr;
};
