#include "emulator/global_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "support/fail.h"

namespace attnjit::emulator {
namespace {

constexpr std::size_t margin = std::size_t{1} << 20;

// Larger allocations take no memory until they are touched, so a test can spread a few pages over a huge cache.
constexpr std::size_t largest_poisoned = std::size_t{1} << 30;

}  // namespace

GlobalMemory::~GlobalMemory() {
  while (!sizes_.empty()) release(reinterpret_cast<void*>(sizes_.begin()->first));
}

void* GlobalMemory::allocate(std::size_t bytes) {
  constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* mapping =
      bytes < SIZE_MAX / 2 ? mmap(nullptr, bytes + 2 * margin, PROT_READ | PROT_WRITE, flags, -1, 0) : MAP_FAILED;
  if (mapping == MAP_FAILED) detail::fail(ErrorCode::device_failed, "the emulator cannot allocate {} bytes", bytes);
  void* data = static_cast<char*>(mapping) + margin;
  if (bytes <= largest_poisoned) std::memset(data, poison, bytes);
  sizes_[reinterpret_cast<std::uintptr_t>(data)] = bytes;
  return data;
}

void GlobalMemory::release(void* data) noexcept {
  const auto found = sizes_.find(reinterpret_cast<std::uintptr_t>(data));
  if (found == sizes_.end()) return;
  munmap(static_cast<char*>(data) - margin, found->second + 2 * margin);
  sizes_.erase(found);
  recent_ = {};
}

void GlobalMemory::lend(const void* data, std::size_t bytes) {
  loans_.push_back({reinterpret_cast<std::uintptr_t>(data), bytes});
}

void GlobalMemory::take_back(const void* data, std::size_t bytes) noexcept {
  const auto found = std::ranges::find(loans_, Range{reinterpret_cast<std::uintptr_t>(data), bytes});
  if (found != loans_.end()) loans_.erase(found);
  recent_ = {};
}

GlobalMemory::Range GlobalMemory::holder(std::uintptr_t address, std::size_t bytes) const {
  for (const Range& loan : loans_) {
    if (loan.contains(address, bytes)) return loan;
  }
  return nearest(address);
}

GlobalMemory::Range GlobalMemory::nearest(std::uintptr_t address) const {
  auto found = sizes_.upper_bound(address + margin);
  if (found == sizes_.begin()) return {};
  const auto [begin, size] = *--found;
  return address < begin + size + margin ? Range{begin, size} : Range{};
}

std::string GlobalMemory::describe(const void* pointer) const {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const Range range = nearest(address);
  if (range.begin == 0) return formatted("{}, which is in no allocation", pointer);
  return formatted("offset {} of an allocation of {} bytes", static_cast<std::intptr_t>(address - range.begin),
                   range.size);
}

}  // namespace attnjit::emulator
