#include "plan/target.h"

#include "support/fail.h"

namespace attnjit::detail {

std::span<const Target> targets() {
  static constexpr Target all[] = {
      {Arch::sm_80, "sm_80", 80, 163 * kib},          {Arch::sm_86, "sm_86", 86, 99 * kib},
      {Arch::sm_87, "sm_87", 87, 163 * kib, true},    {Arch::sm_89, "sm_89", 89, 99 * kib},
      {Arch::sm_90a, "sm_90a", 90, 227 * kib},        {Arch::sm_100, "sm_100", 100, 227 * kib},
      {Arch::sm_110, "sm_110", 110, 227 * kib, true}, {Arch::sm_120, "sm_120", 120, 99 * kib},
  };
  return all;
}

const Target& target_of(Arch arch) {
  for (const Target& target : targets()) {
    if (target.arch == arch) return target;
  }
  refuse("arch is {}; accepted: a value of attnjit::Arch", static_cast<int>(arch));
}

}  // namespace attnjit::detail
