#include "emulator/emulator.h"

namespace attnjit {

Emulator::Emulator(const EmulatorOptions& options) : device_(emulator::make_device(options)) {}

void* Emulator::allocate(std::size_t bytes) const { return device_->allocate(bytes); }

void Emulator::release(void* data) const noexcept { device_->release(data); }

std::shared_ptr<const void> Emulator::lend(const void* data, std::size_t bytes) const {
  return emulator::lend(*device_, data, bytes);
}

}  // namespace attnjit
