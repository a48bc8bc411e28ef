// The safetensors format: an 8-byte length, a JSON header, and the tensors' bytes with no gaps.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "attnjit/tensor.h"

namespace attnjit::detail {

using TensorMapping = std::map<std::string, Tensor>;
/// The header's `__metadata__`.
using Metadata = std::map<std::string, std::string>;

inline constexpr std::pair<std::string_view, DType> safetensors_tags[] = {
    {"F16", DType::f16},          {"BF16", DType::bf16},        {"F32", DType::f32},
    {"F8_E4M3", DType::fp8_e4m3}, {"F8_E5M2", DType::fp8_e5m2}, {"I8", DType::int8},
    {"U8", DType::uint8},         {"I32", DType::int32},        {"I64", DType::int64},
};

/// The file's bytes, for host views of any strides.
std::string to_safetensors(const TensorMapping& tensors, const Metadata& metadata = {});

}  // namespace attnjit::detail
