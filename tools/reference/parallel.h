#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <future>
#include <thread>
#include <vector>

namespace attnjit::reference {

/// Calls `work(i)` for each `i` below `count` on all cores, and rethrows a failure once they have stopped.
template <class Work>
void parallel_for(std::size_t count, const Work& work) {
  std::atomic<std::size_t> next = 0;
  const auto drain = [&] {
    for (std::size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> others;
  const std::size_t threads = std::min<std::size_t>(count, std::thread::hardware_concurrency());
  for (std::size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void>& other : others) other.get();
}

}  // namespace attnjit::reference
