#include <cstring>
#include <mutex>

#include "emulator/emulator.h"
#include "emulator/grid.h"
#include "emulator/host_compiler.h"
#include "emulator/tensor_map.h"
#include "plan/target.h"
#include "support/fail.h"

namespace attnjit::emulator {
namespace {

using detail::fail;

detail::DeviceInfo describe(const Options& options) {
  const detail::Target& target = detail::target_of(options.arch);
  return {formatted("emulated {}", target.name), target.capability, options.sms, target.shared_bytes_per_block};
}

// What a device shares with its functions. Holding the lock for a whole call puts all streams in one order.
struct Machine {
  Options options;
  std::mutex mutex;
  GlobalMemory memory;
};

class EmulatedFunction final : public detail::Function {
 public:
  EmulatedFunction(std::shared_ptr<Machine> machine, const detail::LaunchRecord& record, const std::string& code)
      : machine_(std::move(machine)), record_(record), module_(record.name, code) {}

  void launch(const detail::Launch& launch) const override {
    const std::scoped_lock lock(machine_->mutex);
    Grid(machine_->options, machine_->memory, module_, record_, launch).run();
  }

 private:
  std::shared_ptr<Machine> machine_;
  detail::LaunchRecord record_;
  Module module_;
};

class EmulatedDevice final : public detail::Device {
 public:
  explicit EmulatedDevice(const Options& options) : info_(describe(options)) { machine_->options = options; }

  const detail::DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const detail::Compiler> compiler() const override { return compiler_; }

  std::unique_ptr<detail::Function> load(const detail::LaunchRecord& record, const std::string& code) override {
    if (record.threads < 1 || record.threads > 1024 || record.blocks_per_sm < 1) {
      fail(ErrorCode::device_failed,
           "{} has {} blocks of {} threads on a multiprocessor; a block has 1 to 1024 threads", record.name,
           record.blocks_per_sm, record.threads);
    }
    if (record.shared_bytes < 0 || record.shared_bytes > info_.shared_bytes_per_block) {
      fail(ErrorCode::device_failed, "{} needs {} bytes of shared memory; an {} has {}", record.name,
           record.shared_bytes, info_.name, info_.shared_bytes_per_block);
    }
    return std::make_unique<EmulatedFunction>(machine_, record, code);
  }

  void encode_tensor_map(void* map, const detail::TensorMapShape& shape) const override {
    if (info_.compute_capability < 90) fail(ErrorCode::device_failed, "an {} has no tensor maps", info_.name);
    emulator::encode_tensor_map(map, shape);
  }

  void* allocate(std::size_t bytes) override {
    const std::scoped_lock lock(machine_->mutex);
    return machine_->memory.allocate(bytes);
  }

  void release(void* data) noexcept override {
    const std::scoped_lock lock(machine_->mutex);
    machine_->memory.release(data);
  }

  void upload(void* to, const void* from, std::size_t bytes, Stream) override {
    const std::scoped_lock lock(machine_->mutex);
    if (bytes > 0) std::memcpy(checked("an upload", to, bytes), from, bytes);
  }

  void download(void* to, const void* from, std::size_t bytes, Stream) override {
    const std::scoped_lock lock(machine_->mutex);
    if (bytes > 0) std::memcpy(to, checked("a download", from, bytes), bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream) override {
    const std::scoped_lock lock(machine_->mutex);
    if (bytes > 0) std::memmove(checked("a copy", to, bytes), checked("a copy", from, bytes), bytes);
  }

  void fill(void* to, std::uint8_t value, std::size_t bytes, Stream) override {
    const std::scoped_lock lock(machine_->mutex);
    if (bytes > 0) std::memset(checked("a fill", to, bytes), value, bytes);
  }

  void synchronize(Stream) override {}

  std::shared_ptr<const void> lend(const void* data, std::size_t bytes) {
    const std::scoped_lock lock(machine_->mutex);
    machine_->memory.lend(data, bytes);
    return {data, [machine = machine_, bytes](const void* lent) {
              const std::scoped_lock relock(machine->mutex);
              machine->memory.take_back(lent, bytes);
            }};
  }

 private:
  template <class T>
  T* checked(const char* action, T* pointer, std::size_t bytes) const {
    if (!machine_->memory.contains(pointer, bytes)) {
      fail(ErrorCode::device_failed, "{} of {} bytes is out of bounds, at {}", action, bytes,
           machine_->memory.describe(pointer));
    }
    return pointer;
  }

  detail::DeviceInfo info_;
  std::shared_ptr<Machine> machine_ = std::make_shared<Machine>();
  std::shared_ptr<const detail::Compiler> compiler_ = make_host_compiler();
};

}  // namespace

std::shared_ptr<detail::Device> make_device(const Options& options) {
  if (options.sms < 1 || options.sms > 1024) detail::refuse("sms is {}; it must be from 1 to 1024", options.sms);
  return std::make_shared<EmulatedDevice>(options);
}

std::shared_ptr<const void> lend(detail::Device& device, const void* data, std::size_t bytes) {
  return dynamic_cast<EmulatedDevice&>(device).lend(data, bytes);
}

}  // namespace attnjit::emulator
