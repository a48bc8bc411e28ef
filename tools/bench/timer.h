#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/device.h"

namespace attnjit::bench {

/// Work to time: `queue(i, stream)` for each `i` below `calls`.
struct Job {
  std::function<void(int call, Stream stream)> queue;
  int calls = 1;
};

/// Returns each job's microseconds for one call.
using Timer = std::function<std::vector<double>(const std::vector<Job>& jobs)>;

/// Captures each job in a CUDA graph. The graphs take turns, so that all meet the same clocks, and each replay follows
/// about 20 ms of idling, so that none inherits another's power throttling. The median of `rounds` replays counts.
Timer graph_timer(const std::shared_ptr<detail::Device>& gpu, int rounds);

double median(std::vector<double> values);

}  // namespace attnjit::bench
