#pragma once

#include <set>
#include <string>
#include <string_view>

#include "plan/make_plan.h"

namespace attnjit::detail {

/// A number and why it was picked.
struct Pick {
  int value = 0;
  std::string reason{};
  bool forced = false;
};

/// Applies a Tuning to the planner's picks, and notices names that no pick has.
class Tuner {
 public:
  explicit Tuner(const Tuning& tuning) : tuning_(tuning) {}

  /// `preferred`, unless the tuning sets `kernel.name`, which must then be a multiple of `step` in `[least, most]`.
  Pick pick(std::string_view kernel, std::string_view name, Pick preferred, int least, int most, int step = 1);
  void refuse_unknown_names() const;

 private:
  const Tuning& tuning_;
  std::set<std::string> offered_;
};

}  // namespace attnjit::detail
