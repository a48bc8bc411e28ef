#include "reference/stored_row.h"

#include <algorithm>
#include <cmath>

#include "reference/numbers.h"

namespace attnjit::reference {
namespace {

void push(std::vector<std::byte>& bytes, DType dtype, double value) {
  bytes.resize(bytes.size() + element_bytes(dtype));
  encode(dtype, value, &bytes[bytes.size() - element_bytes(dtype)]);
}

}  // namespace

void decode_row(const Spec& spec, const StoredRow& row, std::span<double> to) {
  if (spec.kv_dtype == DType::nvfp4) return decode_nvfp4(row.values.data(), row.block_scales.data(), to);
  if (!spec.kv_scales) return decode(*spec.kv_dtype, row.values.data(), to);

  const std::size_t codes = row.values.size();
  decode(*spec.kv_dtype, row.values.data(), to.first(codes));
  decode(DType::bf16, row.tail.data(), to.subspan(codes));
  for (std::size_t channel = 0; channel < codes; ++channel) {
    const std::size_t block = spec.kv_scales->block ? channel / *spec.kv_scales->block : 0;
    to[channel] *= spec.kv_scales->type == ScaleType::f32
                       ? decode(DType::f32, &row.block_scales[sizeof(float) * block])
                       : std::exp2(decode(DType::uint8, &row.block_scales[block]) - e8m0_bias);
  }
}

StoredRow encode_scaled_row(const Spec& spec, std::span<const double> values) {
  const KvScales& scales = *spec.kv_scales;
  const std::size_t codes = values.size() - scales.tail, length = scales.block.value_or(codes);
  StoredRow row;
  for (std::size_t first = 0; first < codes; first += length) {
    const std::span block = values.subspan(first, length);
    float largest = 0;
    for (const double value : block) largest = std::fmax(largest, std::abs(static_cast<float>(value)));
    float scale = std::max(largest / (spec.kv_dtype == DType::int8 ? 127.0f : 448.0f), 1e-6f);
    if (scales.type == ScaleType::e8m0) {
      const int exponent = static_cast<int>(std::ceil(std::log2(double{scale})));
      scale = std::ldexp(1.0f, exponent);
      push(row.block_scales, DType::uint8, exponent + e8m0_bias);
    } else {
      push(row.block_scales, DType::f32, scale);
    }
    for (const double value : block) push(row.values, *spec.kv_dtype, static_cast<float>(value) * (1 / scale));
  }
  for (const double value : values.subspan(codes)) push(row.tail, DType::bf16, value);
  return row;
}

}  // namespace attnjit::reference
