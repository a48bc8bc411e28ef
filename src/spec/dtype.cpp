#include "attnjit/dtype.h"

#include <algorithm>
#include <string>

#include "spec/names.h"
#include "support/text.h"

namespace attnjit {

std::optional<DType> detail::find_dtype(std::string_view text) {
  static constexpr std::pair<DType, std::string_view> spellings[] = {
      {DType::f16, "f16 fp16 float16 half"},
      {DType::bf16, "bf16 bfloat16"},
      {DType::f32, "f32 fp32 float32 float"},
      {DType::fp8_e4m3, "fp8_e4m3 fp8_e4m3fn fp8 e4m3 e4m3fn f8_e4m3 float8_e4m3 float8_e4m3fn"},
      {DType::fp8_e5m2, "fp8_e5m2 e5m2 f8_e5m2 float8_e5m2"},
      {DType::int8, "int8 i8 s8"},
      {DType::nvfp4, "nvfp4"},
      {DType::uint8, "uint8 u8"},
      {DType::int32, "int32 i32 int"},
      {DType::int64, "int64 i64 long"},
  };
  std::string word = lower_case(trim(text));
  std::ranges::replace(word, '-', '_');
  for (const std::string_view library : {"torch.", "numpy.", "np.", "jnp."}) {
    if (word.starts_with(library)) word.erase(0, library.size());
  }
  for (const auto& [dtype, words] : spellings) {
    if (std::ranges::count(split(words, ' '), word) > 0) return dtype;
  }
  return std::nullopt;
}

std::string_view name(DType dtype) { return detail::name_in(detail::dtype_names, dtype); }

DType parse_dtype(std::string_view text) {
  if (const auto dtype = detail::find_dtype(text)) return *dtype;
  detail::refuse("{} is not a dtype; use {}", detail::quote(text), detail::alternatives(detail::dtype_names));
}

int bits(DType dtype) {
  switch (dtype) {
    case DType::nvfp4:
      return 4;
    case DType::fp8_e4m3:
    case DType::fp8_e5m2:
    case DType::int8:
    case DType::uint8:
      return 8;
    case DType::f16:
    case DType::bf16:
      return 16;
    case DType::f32:
    case DType::int32:
      return 32;
    case DType::int64:
      return 64;
  }
  detail::refuse("{} is not a DType; use {}", static_cast<int>(dtype), detail::alternatives(detail::dtype_names));
}

}  // namespace attnjit
