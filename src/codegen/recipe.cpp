#include "codegen/recipe.h"

#include <utility>
#include "support/formatted.h"

namespace attnjit::detail {

const char* tag_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return "F16";
    case DType::bf16:
      return "BF16";
    case DType::f32:
      return "F32";
    case DType::fp8_e4m3:
      return "E4M3";
    case DType::fp8_e5m2:
      return "E5M2";
    case DType::int8:
      return "Int8";
    case DType::nvfp4:
      return "NVFP4";
    case DType::uint8:
      return "u8";
    case DType::int32:
      return "int";
    case DType::int64:
      return "i64";
  }
  return "";
}

Constant Constant::integer(std::string name, long long value, std::string reason) {
  return {"int", std::move(name), std::to_string(value), std::move(reason)};
}

Constant Constant::flag(std::string name, bool value, std::string reason) {
  return {"bool", std::move(name), value ? "true" : "false", std::move(reason)};
}

Constant Constant::real(std::string name, double value, std::string reason) {
  return {"float", std::move(name), float_literal(value), std::move(reason)};
}

Constant Constant::alias(std::string name, DType dtype, std::string reason) {
  return {"using", std::move(name), tag_of(dtype), std::move(reason)};
}

Constant Constant::table(const std::string& element, std::string name, const std::vector<std::string>& values,
                         std::string reason) {
  constexpr std::size_t row_width = 116;
  std::string text = "{";
  std::size_t column = row_width;
  for (const std::string& value : values) {
    if (column + value.size() + 2 > row_width) {
      text += "\n   ";
      column = 0;
    }
    text += " " + value + ",";
    column += value.size() + 2;
  }
  return {element + "[]", std::move(name), text + "\n}", std::move(reason)};
}

Constant Constant::file(std::string name, std::string path, std::string reason) {
  return {"file", std::move(name), std::move(path), std::move(reason)};
}

std::string Constant::declaration() const {
  if (is_file()) return formatted("#define {} \"{}\"", name, value);
  if (type == "using") return formatted("using {} = {};", name, value);
  if (type.ends_with("[]"))
    return formatted("__device__ const {} {}[] = {};", type.substr(0, type.size() - 2), name, value);
  return formatted("constexpr {} {} = {};", type, name, value);
}

std::string float_literal(double value) {
  const std::string digits = formatted("{}", static_cast<float>(value));
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

}  // namespace attnjit::detail
