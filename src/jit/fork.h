#pragma once

namespace attnjit::detail {

/// While one of these lives, `fork` in another thread waits. A child inherits every lock but only one thread, so it
/// would hang on a lock that another thread held at that moment. They must not be nested.
class DelayFork {
 public:
  DelayFork();
  DelayFork(const DelayFork&) = delete;
  DelayFork& operator=(const DelayFork&) = delete;
  ~DelayFork();
};

}  // namespace attnjit::detail
