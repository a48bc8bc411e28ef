#pragma once

#include <vector>

#include "bench/workload.h"

namespace attnjit::bench {

/// Packed documents, block-sparse masks, local windows, padding and a bias. tools/bench/race_masks.py has the same.
std::vector<Workload> mask_workloads();

}  // namespace attnjit::bench
