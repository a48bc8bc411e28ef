// The order in which a kernel's source presents its parts. A template includes only from its own or earlier chapters.
#pragma once

#include <string_view>

namespace attnjit::detail {

struct Chapter {
  std::string_view title;
  std::string_view start{}, end{};  ///< Of the paths of its parts.
};

/// The chapters lie in one array, so their addresses give their order.
const Chapter* chapter_of(std::string_view path);

}  // namespace attnjit::detail
