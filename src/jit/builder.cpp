#include "jit/builder.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "attnjit/error.h"
#include "jit/compile_log.h"
#include "jit/fork.h"
#include "jit/stopwatch.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

constexpr int most_threads = 16;  // Each compile takes some hundred megabytes.

int usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : most_threads;
}

/// The compiles under way in this process, whichever Planner began them.
class Flights {
 public:
  static Flights& get() {
    static auto& flights = *new Flights;
    return flights;
  }

  /// Another thread's coming result, or nothing if the caller is now bound to fulfil `promise` and to `land`.
  std::optional<std::shared_future<Binary>> join(const std::string& key, std::promise<Binary>& promise) {
    const DelayFork holds_a_lock;
    const std::lock_guard lock(mutex_);
    const auto [flight, first] = flights_.try_emplace({::getpid(), key}, promise.get_future());
    return first ? std::nullopt : std::optional(flight->second);
  }

  void land(const std::string& key) {
    const DelayFork holds_a_lock;
    const std::lock_guard lock(mutex_);
    flights_.erase({::getpid(), key});
  }

 private:
  std::mutex mutex_;
  // With the process id in the key, a forked child never waits for a thread of its parent.
  std::map<std::pair<pid_t, std::string>, std::shared_future<Binary>> flights_;
};

/// Calls `work` on this thread and on up to `threads - 1` others, none of which outlives the call.
void run_on_threads(std::size_t threads, const std::function<void()>& work) {
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(work);
  } catch (const std::system_error&) {
    work();  // The process may have no more threads, so those that exist do it all.
    return;
  }
  work();
}

std::string key_of(const Job& job) { return DiskCache::key(job.compiler->identity(), job.name, job.source); }

}  // namespace

Builder::Builder(DiskCache cache, Log log, int threads)
    : cache_(std::move(cache)),
      log_(std::move(log)),
      threads_(threads > 0 ? threads : std::min(usable_cores(), most_threads)) {}

void Builder::report(const Event& event) const {
  if (!log_) return;
  const std::lock_guard lock(log_mutex_);
  log_(event);
}

std::optional<Binary> Builder::cached(const Job& job) const { return look_up(job, key_of(job)); }

std::optional<Binary> Builder::look_up(const Job& job, const std::string& key) const {
  const Stopwatch watch;
  std::optional<Binary> binary;
  try {
    binary = cache_.find(key);
  } catch (const Error& error) {
    report(warning(job.name, formatted("cache entry {} is passed over: {}", key, error.what())));
  }
  report(binary ? watch.event(EventKind::cache_hit, job.name, "cache hit")
                : watch.event(EventKind::cache_miss, job.name, "cache miss"));
  return binary;
}

std::vector<Built> Builder::build(std::span<const Job> jobs) const {
  std::vector<Built> results(jobs.size());
  std::vector<std::string> keys;
  std::map<std::string, std::size_t> first_with_key;
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    keys.push_back(key_of(jobs[i]));
    if (!first_with_key.try_emplace(keys[i], i).second) continue;
    if (std::optional<Binary> binary = look_up(jobs[i], keys[i])) {
      results[i].binary = std::move(*binary);
    } else {
      missing.push_back(i);
    }
  }

  // The longest compile must not start last.
  std::ranges::stable_sort(missing, std::greater{}, [&](std::size_t i) { return jobs[i].source.size(); });
  std::vector<std::exception_ptr> failures(missing.size());
  std::atomic<std::size_t> next = 0;
  run_on_threads(std::min<std::size_t>(threads_, missing.size()), [&] {
    for (std::size_t turn = next++; turn < missing.size(); turn = next++) {
      const std::size_t i = missing[turn];
      try {
        results[i] = compile_once(jobs[i], keys[i]);
      } catch (...) {
        failures[turn] = std::current_exception();
        next = missing.size();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }

  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (const std::size_t first = first_with_key.at(keys[i]); first != i) results[i] = results[first];
  }
  return results;
}

Built Builder::compile_once(const Job& job, const std::string& key) const {
  const Stopwatch watch;
  const std::string flight = (cache_.folder() / key).string();
  std::promise<Binary> promise;
  if (const auto other = Flights::get().join(flight, promise)) {
    Built built{.binary = other->get()};
    report(watch.event(EventKind::cache_hit, job.name, "compiled by another thread"));
    return built;
  }
  try {
    Built built = compile(job, key);
    promise.set_value(built.binary);
    Flights::get().land(flight);
    return built;
  } catch (...) {
    promise.set_exception(std::current_exception());
    Flights::get().land(flight);
    throw;
  }
}

Built Builder::compile(const Job& job, const std::string& key) const {
  const Stopwatch watch;
  std::optional<Binary> binary;
  try {
    binary = cache_.find(key);
  } catch (const Error&) {
    binary.reset();  // `look_up` has reported it.
  }
  if (binary) {
    report(watch.event(EventKind::cache_hit, job.name, "cached by another thread or process meanwhile"));
    return {.binary = std::move(*binary)};
  }

  CacheEntry entry{.key = key, .kernel = job.name, .compiler = job.compiler->identity(), .binary = {}};
  try {
    entry.binary = job.compiler->compile(job.name, job.source);
  } catch (const Error& error) {
    throw explain_failure(error, job.name, job.source);
  }
  report(watch.event(EventKind::compiled, job.name, "compiled"));
  try {
    cache_.store(entry);
  } catch (const Error& error) {
    report(warning(job.name, formatted("not cached: {}", error.what())));
  }
  return {.binary = std::move(entry.binary), .compiled = true};
}

}  // namespace attnjit::detail
