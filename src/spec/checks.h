// The parts of Spec::resolved, and the range checks that they share.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "attnjit/spec.h"
#include "spec/names.h"
#include "support/text.h"

namespace attnjit::detail {

/// Checks the encoding and fills in its defaults.
void resolve_position_encoding(PositionEncoding& encoding, int head_dim);

/// For a spec whose other keys have been resolved.
void check_indexer(const Spec& spec);

template <class T>
void check_range(std::string_view field, T value, T least, T most) {
  if (!(value >= least && value <= most)) reject("{} is {}; it must be from {} to {}", field, value, least, most);
}

/// Keeps a factor well inside what fp32 holds.
inline void check_positive(std::string_view field, double value) {
  if (!(value >= 1e-20 && value <= 1e20))
    reject("{} is {}; it must be a positive number, from 1e-20 to 1e20", field, value);
}

/// For enums that a cast has put out of range.
template <class Enum, std::size_t n>
void check_enum(std::string_view field, Enum value, const std::array<std::string_view, n>& names) {
  if (static_cast<std::size_t>(value) >= n) {
    reject("{} is {}; it must be {}", field, static_cast<int>(value), alternatives(names));
  }
}

inline void check_dtype(std::string_view field, DType value, std::initializer_list<DType> accepted) {
  if (std::ranges::count(accepted, value) > 0) return;
  std::vector<std::string_view> names;
  for (const DType dtype : accepted) {
    if (std::ranges::count(names, name(dtype)) == 0) names.push_back(name(dtype));
  }
  reject("{} is {}; it must be {}", field, name(value), alternatives(names));
}

}  // namespace attnjit::detail
