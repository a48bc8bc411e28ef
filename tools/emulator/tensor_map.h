#pragma once

#include <cstdint>

#include "emulator/host/instructions.h"
#include "runtime/device.h"

namespace attnjit::emulator {

/// The emulator's layout of a tensor map's 128 bytes.
struct TensorMap {
  static constexpr std::uint64_t encoded = 0x70616d726f736e74;

  std::uint64_t mark = encoded;
  detail::TensorMapShape view;
};
static_assert(sizeof(TensorMap) <= 128);

/// Refuses what cuTensorMapEncodeTiled refuses.
void encode_tensor_map(void* map, const detail::TensorMapShape& view);

/// The 128-byte swizzle: the 16-byte chunks of a 128-byte row are permuted by the row's place among eight.
constexpr emulated::Address swizzle(emulated::Address address) { return address ^ (address >> 3 & 0x70); }

}  // namespace attnjit::emulator
