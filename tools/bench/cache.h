#pragma once

#include <vector>

#include "bench/workload.h"

namespace attnjit::bench {

/// The cache operations. Each large one is followed by a device-to-device copy that moves as many bytes.
std::vector<Workload> cache_workloads();

}  // namespace attnjit::bench
