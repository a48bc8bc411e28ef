#pragma once

#include <string>
#include <string_view>

namespace attnjit::detail {

/// XXH3-128, as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace attnjit::detail
