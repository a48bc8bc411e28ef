#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "bench/paging.h"
#include "bench/session.h"
#include "jit/stopwatch.h"
#include "reference/generate.h"
#include "support/fail.h"

namespace attnjit::bench {
namespace {

namespace fs = std::filesystem;

constexpr const char* cold_load = "overhead-load-cold";
constexpr const char* cached_load = "overhead-load-cached";
constexpr const char* workspace_size = "overhead-workspace";
constexpr const char* schedule_time = "overhead-schedule";
constexpr const char* large_schedule_time = "overhead-schedule-2560";
constexpr const char* host_time = "overhead-run-host";
constexpr const char* decode_host_time = "overhead-run-host-decode";

constexpr Capacity capacity{.requests = 256, .query_tokens = 8192};

Spec llama_spec() { return {.heads = 32, .kv_heads = 8, .head_dim = 128, .page_size = 16}; }

template <class Action>
double microseconds_of(const Action& action) {
  const detail::Stopwatch watch;
  action();
  return watch.seconds() * 1e6;
}

class ScratchFolder {
 public:
  ScratchFolder() : path((fs::temp_directory_path() / "attnjit-bench-XXXXXX").string()) {
    if (mkdtemp(path.data()) == nullptr) detail::fail(ErrorCode::io_failed, "{}: cannot be created", path);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path;
};

/// From the spec to loaded kernels, with a new Planner.
double load_time(const Session& session, const ScratchFolder& cache) {
  PlannerOptions options = session.planner;
  options.cache_dir = cache.path;
  std::optional<Dispatch> kernels;
  return microseconds_of([&] {
    const Planner planner(options);
    kernels = planner.load(planner.plan(llama_spec()));
  });
}

/// 256 requests on the device. Nothing reads its values, so Q, K and V are zeros.
class Step {
 public:
  Step(const Session& session, const Dispatch& attention, const std::vector<reference::Lengths>& requests,
       const Capacity& bounds, bool with_args)
      : memory_(session.planner.device) {
    const reference::Problem problem = reference::generate(llama_spec(), requests, {.lse = false, .fill = false});
    batch = problem.batch;
    if (with_args) args = problem.args;
    reference::for_each_tensor(
        batch, args, [&](const std::string&, Tensor& tensor) { tensor = memory_.upload(problem.memory, tensor); });
    workspace.bytes = attention.workspace_bytes(bounds);
    workspace.data = memory_.allocate_poisoned(workspace.bytes);
  }

  Batch batch;
  AttentionArgs args;
  Workspace workspace;

 private:
  reference::DeviceMemory memory_;
};

/// Four prompts beside decodes of uneven lengths.
double schedule_microseconds(const Session& session, const Dispatch& attention, int count) {
  const Capacity bounds{.requests = count, .query_tokens = capacity.query_tokens};
  std::vector<reference::Lengths> requests(count);
  for (int n = 0; n < count; ++n)
    requests[n] = n % (count / 4) == 0 ? reference::Lengths{1024, 2048} : reference::Lengths{1, 100 + n * 1237 % 4000};
  const Step step(session, attention, requests, bounds, false);
  const auto queue = [&](int, Stream stream) { attention.schedule(step.batch, bounds, step.workspace, stream); };
  return session.timer({{.queue = queue, .calls = 200}})[0];
}

/// The bursts are too short to fill the driver's queue, so the host never waits for the GPU.
double run_host_microseconds(const Session& session, const Dispatch& attention, std::optional<int> max_q_len) {
  constexpr int calls = 100;
  std::vector<reference::Lengths> requests(capacity.requests);
  requests[0] = {1, 16};
  const Step step(session, attention, requests, capacity, true);
  Capacity bounded = capacity;
  bounded.max_q_len = max_q_len;
  const Schedule schedule = attention.schedule(step.batch, bounded, step.workspace);
  std::vector<double> bursts(7);
  for (double& burst : bursts) {
    burst = microseconds_of([&] {
      for (int call = 0; call < calls; ++call) attention.run(schedule, step.args);
    });
    session.planner.device->synchronize(nullptr);
  }
  return median(bursts) / calls;
}

void measure_layer(const Session& session, const std::vector<std::string>& names) {
  const auto wanted = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  if (wanted(cold_load) || wanted(cached_load)) {
    const ScratchFolder cache;
    for (const char* name : {cold_load, cached_load}) {
      const double microseconds = load_time(session, cache);
      if (wanted(name)) session.report({.name = name, .microseconds = microseconds});
    }
  }

  if (std::ranges::none_of(std::array{workspace_size, schedule_time, large_schedule_time, host_time, decode_host_time},
                           wanted))
    return;
  const Planner planner(session.planner);
  const Dispatch attention = planner.load(planner.plan(llama_spec()));
  if (wanted(workspace_size)) {
    session.report(
        {.name = workspace_size, .work = {.bytes = static_cast<double>(attention.workspace_bytes(capacity))}});
  }
  for (const auto& [name, requests] : {std::pair{schedule_time, capacity.requests}, {large_schedule_time, 2560}}) {
    if (wanted(name))
      session.report({.name = name, .microseconds = schedule_microseconds(session, attention, requests)});
  }
  if (wanted(host_time))
    session.report({.name = host_time, .microseconds = run_host_microseconds(session, attention, {})});
  if (wanted(decode_host_time))
    session.report({.name = decode_host_time, .microseconds = run_host_microseconds(session, attention, 1)});
}

}  // namespace

std::vector<std::string> overhead_names() {
  std::vector<std::string> names = paging_names();
  names.insert(names.begin(), {cold_load, cached_load, workspace_size, schedule_time, large_schedule_time, host_time,
                               decode_host_time});
  return names;
}

void measure_overheads(const Session& session, const std::vector<std::string>& names) {
  measure_layer(session, names);
  measure_paging(session, names);
}

}  // namespace attnjit::bench
