// The parts of a resolved spec in words, for the tables of meaning.h.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "attnjit/spec.h"

namespace attnjit::detail {

/// "1 list" or "2 lists".
std::string counted(int count, std::string_view noun);

/// Which query head reads which KV head.
std::string head_mapping(const Spec& spec);

/// A condition on key `j` for each rule that is set, but for mask bits. The query's position is `p`.
std::vector<std::string> built_in_rules(const Mask& mask);
/// The same for `select`.
std::string list_rule(const Spec& spec);
/// The keys of unit `u`.
std::string unit_words(int unit);

/// Which channels turn, and by what angles.
std::vector<std::string> rope_words(const Spec& spec, RopeAngles angles);

/// Where a request's key is.
std::string place_words(const Spec& spec);
/// The same, and how K and V are stored and scaled.
std::vector<std::string> cache_words(const Spec& spec);

}  // namespace attnjit::detail
