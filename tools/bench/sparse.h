// The workloads of sparse models: attention over listed keys, and the indexer that lists them.
#pragma once

#include <string>
#include <vector>

#include "bench/attention.h"

namespace attnjit::bench {

/// For a paged spec with an FP8 indexer that scores single keys.
Workload indexer_workload(std::string name, const Spec& spec, RequestGroup requests);

std::vector<Workload> sparse_workloads();

}  // namespace attnjit::bench
