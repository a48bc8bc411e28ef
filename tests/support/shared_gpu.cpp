#include "support/shared_gpu.h"

#include "runtime/cuda_device.h"
#include "support/fail.h"

namespace attnjit::test {
namespace {

template <class Call>
auto in_turn(const std::string& user, const Call& call) {
  static std::string first_to_fail;
  const std::scoped_lock turn(gpu_mutex());
  try {
    return call();
  } catch (const Error& error) {
    if (first_to_fail.empty()) first_to_fail = user;
    detail::fail(error.code(), "{} (the GPU's first error came in {})", error.what(), first_to_fail);
  }
}

class SharedFunction final : public detail::Function {
 public:
  SharedFunction(std::string user, std::unique_ptr<Function> own) : user_(std::move(user)), own_(std::move(own)) {}
  ~SharedFunction() override {
    const std::scoped_lock turn(gpu_mutex());
    own_.reset();
  }

  void launch(const detail::Launch& launch) const override {
    in_turn(user_, [&] { own_->launch(launch); });
  }

 private:
  std::string user_;
  std::unique_ptr<Function> own_;
};

class SharedGpu final : public detail::Device {
 public:
  explicit SharedGpu(std::string user) : user_(std::move(user)), gpu_(in_turn(user_, detail::open_cuda_device)) {}

  const detail::DeviceInfo& info() const override { return gpu_->info(); }
  std::shared_ptr<const detail::Compiler> compiler() const override { return gpu_->compiler(); }
  std::unique_ptr<detail::Function> load(const detail::LaunchRecord& record, const std::string& code) override {
    return std::make_unique<SharedFunction>(user_, in_turn(user_, [&] { return gpu_->load(record, code); }));
  }
  void encode_tensor_map(void* map, const detail::TensorMapShape& shape) const override {
    in_turn(user_, [&] { gpu_->encode_tensor_map(map, shape); });
  }
  void* allocate(std::size_t bytes) override {
    return in_turn(user_, [&] { return gpu_->allocate(bytes); });
  }
  void release(void* data) noexcept override {
    const std::scoped_lock turn(gpu_mutex());
    gpu_->release(data);
  }
  void queue_uploads(std::span<const detail::Upload> uploads, Stream stream) override {
    in_turn(user_, [&] { gpu_->queue_uploads(uploads, stream); });
  }
  bool is_capturing(Stream stream) const override {
    return in_turn(user_, [&] { return gpu_->is_capturing(stream); });
  }
  void upload(void* to, const void* from, std::size_t bytes, Stream stream) override {
    in_turn(user_, [&] { gpu_->upload(to, from, bytes, stream); });
  }
  void download(void* to, const void* from, std::size_t bytes, Stream stream) override {
    in_turn(user_, [&] { gpu_->download(to, from, bytes, stream); });
  }
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    in_turn(user_, [&] { gpu_->copy(to, from, bytes, stream); });
  }
  void fill(void* to, std::uint8_t value, std::size_t bytes, Stream stream) override {
    in_turn(user_, [&] { gpu_->fill(to, value, bytes, stream); });
  }
  void synchronize(Stream stream) override {
    in_turn(user_, [&] { gpu_->synchronize(stream); });
  }

 private:
  std::string user_;
  std::shared_ptr<Device> gpu_;
};

}  // namespace

std::recursive_mutex& gpu_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

std::shared_ptr<detail::Device> open_shared_gpu(std::string user) {
  return std::make_shared<SharedGpu>(std::move(user));
}

}  // namespace attnjit::test
