#include "plan/tuner.h"

#include "support/fail.h"

namespace attnjit::detail {

Pick Tuner::pick(std::string_view kernel, std::string_view name, Pick preferred, int least, int most, int step) {
  const std::string key = formatted("{}.{}", kernel, name);
  offered_.insert(key);
  const auto found = tuning_.find(key);
  if (found == tuning_.end()) return preferred;
  const int value = found->second;
  if (value < least || value > most || value % step != 0) {
    refuse("tuning {} is {}; accepted here: {} to {} in steps of {}", key, value, least, most, step);
  }
  return {value, "set by the caller", true};
}

void Tuner::refuse_unknown_names() const {
  for (const auto& [key, value] : tuning_) {
    if (!offered_.contains(key)) {
      refuse("tuning \"{:.60}\" is no choice of this plan; accepted: {}", key, fmt::join(offered_, ", "));
    }
  }
}

}  // namespace attnjit::detail
