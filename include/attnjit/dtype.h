#pragma once

#include <string_view>

#include "attnjit/export.h"

namespace attnjit {

/// Element types. `nvfp4` is a cache format for specs: its tensors are `uint8` codes with `fp8_e4m3` block scales.
enum class DType { f16, bf16, f32, fp8_e4m3, fp8_e5m2, int8, nvfp4, uint8, int32, int64 };

/// The name that specs use, such as "bf16".
ATTNJIT_API std::string_view name(DType dtype);

/// Reads a name in any common spelling: "bf16", "bfloat16", "torch.bfloat16".
ATTNJIT_API DType parse_dtype(std::string_view text);

ATTNJIT_API int bits(DType dtype);

}  // namespace attnjit
