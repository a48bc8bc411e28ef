#pragma once

#include <utility>

#include "attnjit/error.h"
#include "support/formatted.h"

namespace attnjit::detail {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(code, formatted(message, std::forward<Args>(args)...));
}

/// Refuses a run-time argument.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  fail(ErrorCode::invalid_argument, message, std::forward<Args>(args)...);
}

}  // namespace attnjit::detail
