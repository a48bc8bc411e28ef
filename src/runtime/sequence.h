#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace attnjit::detail {

/// The pages of one request, or of a kept prefix.
struct Sequence {
  int length = 0;
  std::vector<int> pages{};
  int kept_from = 0;  ///< The entries between the sink tokens' pages and this one are -1.

  std::optional<int> slot{};  ///< A request's row on the device. A kept prefix has none.
  int known_end = 0;          ///< That row has the entries before this one. Whoever changes an entry lowers it.

  mutable std::uint64_t named_in = 0;  ///< The last list of requests that named it, to find one that does so twice.
};

}  // namespace attnjit::detail
