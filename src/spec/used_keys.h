// What each kernel reads of a spec. Its source names these keys and no others, so it is compiled once for all specs
// that agree in them.
#pragma once

#include <string>
#include <string_view>

#include "attnjit/spec.h"

namespace attnjit::detail {

/// The `compact_json` of the keys that a kernel or an operation uses, by its name; all of them for an unknown name.
/// The spec is resolved.
std::string used_keys(const Spec& spec, std::string_view user);

}  // namespace attnjit::detail
