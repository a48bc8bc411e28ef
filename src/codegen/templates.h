#pragma once

#include <span>
#include <string_view>

namespace attnjit::detail {

struct Template {
  std::string_view path;  ///< Relative to templates/.
  std::string_view text;
};

/// The files under templates/, as they were at build time.
std::span<const Template> embedded_templates();

}  // namespace attnjit::detail
