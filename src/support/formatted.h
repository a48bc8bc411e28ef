#pragma once

#include <fmt/format.h>

#include <string>

namespace attnjit {

namespace detail {
std::string format_packed(fmt::string_view text, fmt::format_args args);
}

/// `fmt::format`, with the formatting code compiled once. As a header-only library, fmt would put all of it in every
/// file that formats, which doubles the time of a build.
template <class... Args>
std::string formatted(fmt::format_string<Args...> text, Args&&... args) {
  return detail::format_packed(text, fmt::make_format_args(args...));
}

}  // namespace attnjit
