#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace attnjit::emulator {

/// A byte that makes a NaN of every float format, and -1 of an index.
constexpr std::uint8_t poison = 0xff;

/// The device's allocations. Each has unused addresses around it, so that an overrun does not end in its neighbour.
class GlobalMemory {
 public:
  GlobalMemory() = default;
  GlobalMemory(const GlobalMemory&) = delete;
  ~GlobalMemory();

  void* allocate(std::size_t bytes);
  void release(void* data) noexcept;

  /// Adds and removes memory that someone else owns. Loans may overlap.
  void lend(const void* data, std::size_t bytes);
  void take_back(const void* data, std::size_t bytes) noexcept;

  /// Whether the bytes lie within one allocation or loan.
  bool contains(const void* pointer, std::size_t bytes) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return recent_.contains(address, bytes) || (recent_ = holder(address, bytes)).contains(address, bytes);
  }

  /// Where a stray pointer points: "offset 8 of an allocation of 8 bytes".
  std::string describe(const void* pointer) const;

 private:
  struct Range {
    std::uintptr_t begin = 0;
    std::size_t size = 0;

    bool contains(std::uintptr_t address, std::size_t bytes) const {
      return bytes <= size && address - begin <= size - bytes;
    }
    bool operator==(const Range&) const = default;
  };

  /// The allocation that the address is in or just beside, or an empty range.
  Range nearest(std::uintptr_t address) const;
  /// A loan that holds the bytes, else the nearest allocation.
  Range holder(std::uintptr_t address, std::size_t bytes) const;

  std::map<std::uintptr_t, std::size_t> sizes_;
  std::vector<Range> loans_;
  mutable Range recent_;
};

}  // namespace attnjit::emulator
