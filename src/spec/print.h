#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "attnjit/spec.h"

namespace attnjit::detail {

/// The JSON of the `wanted` top-level keys that are set, one on each line. It is printable ASCII, and no line ends in a
/// backslash, so it cannot leave a `//` comment.
std::string compact_json(const Spec& spec, const std::function<bool(std::string_view key)>& wanted);

/// All keys that are set, on one line.
std::string one_line_json(const Spec& spec);

}  // namespace attnjit::detail
