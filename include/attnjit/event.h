#pragma once

#include <string>

namespace attnjit {

enum class EventKind {
  bundle_hit,  ///< A kernel came from a bundle.
  cache_hit,   ///< A kernel came from the disk cache, or from another thread that was compiling it.
  cache_miss,  ///< A kernel is in neither.
  compiled,    ///< A kernel was compiled.
  loaded,      ///< A kernel was loaded on the device.
  warning,     ///< Something unusual that was not fatal, such as a damaged cache entry or a full disk.
};

/// What `PlannerOptions::log` is told.
struct Event {
  EventKind kind = EventKind::warning;
  std::string kernel{};
  double seconds = 0;     ///< How long the step took.
  std::string message{};  ///< All of the above as one line, for a log.
};

}  // namespace attnjit
