#include "support/formatted.h"

namespace attnjit::detail {

std::string format_packed(fmt::string_view text, fmt::format_args args) { return fmt::vformat(text, args); }

}  // namespace attnjit::detail
