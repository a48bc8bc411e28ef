#include "emulator/tensor_map.h"

#include <cstring>

#include "support/fail.h"

namespace attnjit::emulator {
namespace {

void require(bool holds, const std::string& field, std::uint64_t value, const char* accepted) {
  if (!holds) detail::fail(ErrorCode::device_failed, "a tensor map's {} is {}; it must be {}", field, value, accepted);
}

}  // namespace

void encode_tensor_map(void* map, const detail::TensorMapShape& view) {
  const auto map_address = reinterpret_cast<std::uintptr_t>(map);
  const auto data_address = reinterpret_cast<std::uintptr_t>(view.data);
  const int element = view.element_bytes;
  require(map_address % 64 == 0, "own address", map_address, "a multiple of 64");
  require(data_address != 0 && data_address % 16 == 0, "data address", data_address, "a positive multiple of 16");
  require(element == 1 || element == 2 || element == 4 || element == 8, "element size", element, "1, 2, 4 or 8");
  for (int dim = 0; dim < 4; ++dim) {
    const std::uint64_t extent = view.shape[dim];
    require(extent >= 1 && extent <= 1ULL << 32, formatted("extent {}", dim), extent, "from 1 to 2^32");
    require(view.box[dim] >= 1 && view.box[dim] <= 256, formatted("box side {}", dim), view.box[dim], "from 1 to 256");
  }
  for (int dim = 1; dim < 4; ++dim) {
    const std::uint64_t stride = view.stride_bytes[dim - 1];
    require(stride % 16 == 0 && stride < 1ULL << 40, formatted("stride {}", dim), stride,
            "a multiple of 16 below 2^40");
  }
  const unsigned row_bytes = view.box[0] * element;
  require(row_bytes % 16 == 0 && row_bytes <= 128, "box row in bytes", row_bytes, "a multiple of 16 up to 128");

  const TensorMap encoded{.view = view};
  std::memset(map, 0, 128);
  std::memcpy(map, &encoded, sizeof encoded);
}

}  // namespace attnjit::emulator
