#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "attnjit/event.h"
#include "support/formatted.h"

namespace attnjit::detail {

/// Times a step for the log hook.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

  Event event(EventKind kind, const std::string& kernel, std::string_view what) const {
    const double elapsed = seconds();
    return {kind, kernel, elapsed, formatted("{}: {} ({:.1f} ms)", kernel, what, elapsed * 1e3)};
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline Event warning(const std::string& kernel, std::string_view what) {
  return {EventKind::warning, kernel, 0, formatted("{}: {}", kernel, what)};
}

}  // namespace attnjit::detail
