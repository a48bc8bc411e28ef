#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attnjit/event.h"
#include "jit/compiler.h"
#include "jit/disk_cache.h"

namespace attnjit::detail {

struct Job {
  std::shared_ptr<const Compiler> compiler;
  std::string name;
  std::string source;
};

struct Built {
  Binary binary;
  bool compiled = false;  ///< False if it came from the cache or from another thread.
};

using Log = std::function<void(const Event&)>;

/// Sources to binaries: from the cache where it has them, else compiled side by side. Safe to share between threads.
class Builder {
 public:
  /// `threads` of 0 is one for each core.
  Builder(DiskCache cache, Log log, int threads);

  /// One result for each job. If several fail, the error is that of the first.
  std::vector<Built> build(std::span<const Job> jobs) const;
  std::optional<Binary> cached(const Job& job) const;

  /// Calls the log hook, from one thread at a time.
  void report(const Event& event) const;

 private:
  std::optional<Binary> look_up(const Job& job, const std::string& key) const;
  Built compile_once(const Job& job, const std::string& key) const;
  Built compile(const Job& job, const std::string& key) const;

  DiskCache cache_;
  Log log_;
  int threads_;
  mutable std::mutex log_mutex_;
};

}  // namespace attnjit::detail
