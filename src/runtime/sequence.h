#pragma once

#include <cstdint>
#include <vector>

namespace attnjit::detail {

/// One request's pages.
struct Sequence {
  int length = 0;
  std::vector<int> pages;
  int kept_from = 0;  ///< The entries between the sink tokens' pages and this one are -1.

  // What the device has of `pages`. Whoever changes an entry narrows the unchanged range.
  std::int64_t listed_in = -1;  ///< The last update that listed it.
  int listed_at = 0;
  int unchanged_begin = 0, unchanged_end = 0;
};

}  // namespace attnjit::detail
