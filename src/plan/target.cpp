#include "plan/target.h"

#include <array>

namespace attnjit::detail {

const Target& target_of(Arch arch) {
  static constexpr std::array<Target, 6> targets{{
      {Arch::sm_80, 163 * kib, 164 * kib, false, false},
      {Arch::sm_86, 99 * kib, 100 * kib, false, false},
      {Arch::sm_89, 99 * kib, 100 * kib, false, true},
      {Arch::sm_90a, 227 * kib, 228 * kib, true, true},
      {Arch::sm_100, 227 * kib, 228 * kib, true, true},
      {Arch::sm_120, 99 * kib, 100 * kib, true, true},
  }};
  return targets.at(static_cast<std::size_t>(arch));
}

}  // namespace attnjit::detail
