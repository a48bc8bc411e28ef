// How specs spell the values of their enums. Each list is in the order of its enum.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "attnjit/dtype.h"
#include "support/fail.h"

namespace attnjit::detail {

using namespace std::string_view_literals;

inline constexpr std::array dtype_names = {"f16"sv,  "bf16"sv,  "f32"sv,   "fp8_e4m3"sv, "fp8_e5m2"sv,
                                           "int8"sv, "nvfp4"sv, "uint8"sv, "int32"sv,    "int64"sv};
inline constexpr std::array custom_mask_names = {"none"sv, "full"sv, "tail"sv};
inline constexpr std::array select_per_names = {"query"sv, "kv_head"sv, "head"sv};
inline constexpr std::array index_score_names = {"relu_sum"sv, "max"sv};
inline constexpr std::array scale_type_names = {"f32"sv, "e8m0"sv};
inline constexpr std::array position_names = {"none"sv, "alibi"sv, "rope"sv};
inline constexpr std::array pairing_names = {"half"sv, "interleaved"sv};
inline constexpr std::array apply_names = {"on_read"sv, "on_write"sv};
inline constexpr std::array rope_type_names = {"linear"sv, "dynamic"sv,  "llama3"sv,
                                               "yarn"sv,   "longrope"sv, "proportional"sv};
inline constexpr std::array angles_names = {"computed"sv, "table"sv};

template <class Enum, std::size_t n>
constexpr std::string_view name_in(const std::array<std::string_view, n>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < n ? names[index] : "unknown";
}

/// `parse_dtype`, for callers with a message of their own.
std::optional<DType> find_dtype(std::string_view text);

/// Refuses a spec or a model config.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  fail(ErrorCode::invalid_spec, message, std::forward<Args>(args)...);
}

}  // namespace attnjit::detail
