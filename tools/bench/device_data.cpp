#include "bench/device_data.h"

#include <algorithm>
#include <string>

#include "reference/tool_kernel.h"
#include "support/arithmetic.h"

namespace attnjit::bench {
namespace {

constexpr int threads = 256;

// clang-format off
ATTNJIT_KERNEL_PARAMS(Draw,
  void* to;
  const unsigned short* table;
  unsigned long long seed, counters, element_bytes;
);

ATTNJIT_KERNEL_PARAMS(Scan,
  const unsigned* pairs;
  int* found;
  unsigned long long count, exponent_mask;
);
// clang-format on

/// The device's twin of `Noise::fill`.
constexpr const char* draw_source = R"(
extern "C" __global__ void bench_draw(const __grid_constant__ Draw p) {
  using u64 = unsigned long long;
  for (u64 counter = blockIdx.x * blockDim.x + threadIdx.x; counter < p.counters; counter += gridDim.x * blockDim.x) {
    u64 x = p.seed + (counter + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    x ^= x >> 31;
    u64 four = 0;
    for (int i = 0; i < 4; ++i) four |= (u64)p.table[x >> 16 * i & 0xffff] << 8 * p.element_bytes * i;
    if (p.element_bytes == 2) {
      ((u64*)p.to)[counter] = four;
    } else {
      ((unsigned*)p.to)[counter] = four;
    }
  }
})";

constexpr const char* scan_source = R"(
extern "C" __global__ void bench_scan(const __grid_constant__ Scan p) {
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < p.count; i += gridDim.x * blockDim.x) {
    const unsigned inverse = ~p.pairs[i];
    if ((inverse & p.exponent_mask) == 0 || (inverse >> 16 & p.exponent_mask) == 0) *p.found = 1;
  }
})";

int blocks_for(const detail::Device& device, std::uint64_t items) {
  return static_cast<int>(
      std::min<std::uint64_t>(detail::ceil_div<std::uint64_t>(items, threads), 8 * device.info().sms));
}

}  // namespace

DeviceData::DeviceData(const std::shared_ptr<detail::Device>& device)
    : own_(device),
      draw_(reference::load_tool_kernel(*device, "bench_draw", threads, std::string(Draw_source) + draw_source)),
      scan_(reference::load_tool_kernel(*device, "bench_scan", threads, std::string(Scan_source) + scan_source)),
      flag_(static_cast<int*>(own_.allocate(sizeof(int)))) {}

void* DeviceData::draw(reference::DeviceMemory& memory, std::size_t bytes, const reference::Noise& noise,
                       std::uint64_t seed) {
  std::uint16_t*& table = tables_[&noise];
  if (table == nullptr) {
    const std::size_t table_bytes = noise.table().size() * sizeof(std::uint16_t);
    table = static_cast<std::uint16_t*>(own_.allocate(table_bytes));
    own_.device().upload(table, noise.table().data(), table_bytes, nullptr);
  }
  const std::size_t counter_bytes = 4 * noise.element_bytes();
  const std::size_t counters = detail::ceil_div(bytes, counter_bytes);
  const Draw params{.to = memory.allocate(counters * counter_bytes),
                    .table = table,
                    .seed = seed,
                    .counters = counters,
                    .element_bytes = noise.element_bytes()};
  reference::launch(*draw_, blocks_for(own_.device(), counters), params);
  return params.to;
}

bool DeviceData::all_finite(const Tensor& tensor) {
  const Scan params{.pairs = static_cast<const unsigned*>(tensor.data),
                    .found = flag_,
                    .count = static_cast<std::uint64_t>(tensor.elements()) / 2,
                    .exponent_mask = tensor.dtype == DType::f16 ? 0x7c00U : 0x7f80U};
  own_.device().fill(flag_, 0, sizeof(int), nullptr);
  reference::launch(*scan_, blocks_for(own_.device(), params.count), params);
  int found = 0;
  own_.device().download(&found, flag_, sizeof found, nullptr);
  return found == 0;
}

Tensor DeviceData::draw(reference::DeviceMemory& memory, DType dtype, const reference::Shape& shape,
                        const reference::Noise& noise, std::uint64_t seed) {
  Tensor tensor(nullptr, dtype, shape);
  tensor.data = draw(memory, tensor.elements() * bits(dtype) / 8, noise, seed);
  return tensor;
}

Tensor new_tensor(reference::DeviceMemory& memory, DType dtype, const reference::Shape& shape) {
  Tensor tensor(nullptr, dtype, shape);
  tensor.data = memory.allocate(tensor.elements() * bits(dtype) / 8);
  return tensor;
}

}  // namespace attnjit::bench
