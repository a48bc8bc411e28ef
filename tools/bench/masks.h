#pragma once

#include <vector>

#include "bench/workload.h"

namespace attnjit::bench {

/// Packed documents, block-sparse masks, local windows, padding and a bias. race_masks.py knows them by their names.
std::vector<Workload> mask_workloads();

}  // namespace attnjit::bench
