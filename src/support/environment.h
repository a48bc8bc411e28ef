// Environment variables that turn something on or off.
#pragma once

#include <optional>
#include <string_view>

namespace attnjit::detail {

/// 0, false, off or no, and 1, true, on or yes, in any letter case. Any other text gives nothing.
std::optional<bool> parse_switch(std::string_view text);

/// Nothing if the variable is unset or empty. A value that is no switch is refused.
std::optional<bool> switch_in(const char* variable, std::string_view accepted = "0 or 1");

}  // namespace attnjit::detail
