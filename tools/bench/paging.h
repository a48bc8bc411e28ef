// What the calls of a PagedCache cost.
#pragma once

#include <string>
#include <vector>

#include "bench/session.h"

namespace attnjit::bench {

std::vector<std::string> paging_names();
/// Passes over the names that are not its own.
void measure_paging(const Session& session, const std::vector<std::string>& names);

}  // namespace attnjit::bench
