#pragma once

#include <boost/context/fiber.hpp>
#include <functional>
#include <utility>

namespace attnjit::emulator {

/// A stack that can be left and resumed. Destroying a suspended fiber unwinds it.
class Fiber {
 public:
  /// Stands for the caller's own stack.
  Fiber() = default;
  Fiber(const Fiber&) = delete;

  /// `body` runs on the first switch to this fiber. When it returns, `parent` resumes.
  void start(Fiber& parent, std::function<void()> body);

  /// Suspends this fiber, which must be the running one, until another switches to it.
  void switch_to(Fiber& next) {
    next.resumed_by_ = this;
    boost::context::fiber previous = std::move(next.context_).resume();
    resumed_by_->context_ = std::move(previous);
  }

 private:
  boost::context::fiber context_;
  Fiber* resumed_by_ = nullptr;
};

}  // namespace attnjit::emulator
