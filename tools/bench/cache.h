#pragma once

#include <vector>

#include "bench/workload.h"

namespace attnjit::bench {

/// The cache operations. Each large one is followed by a device-to-device copy that moves as many bytes.
/// The large ones have 8 requests of `prompt` tokens.
std::vector<Workload> cache_workloads(int prompt = 1024);

}  // namespace attnjit::bench
