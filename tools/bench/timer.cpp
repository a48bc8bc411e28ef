#include "bench/timer.h"

#include <algorithm>
#include <type_traits>

#include "reference/tool_kernel.h"
#include "runtime/driver.h"

namespace attnjit::bench {
namespace {

using detail::check;
using detail::driver;

// Idling on the GPU, rather than on the host, also hides the time that it takes to queue the graph.
constexpr long long idle_cycles = 40'000'000;
constexpr const char* idle_source = R"(
extern "C" __global__ void bench_idle(const __grid_constant__ long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
})";

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

Owned<CUstream> make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  return {stream, driver().cuStreamDestroy};
}

Owned<CUevent> make_event() {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "creating an event");
  return {event, driver().cuEventDestroy};
}

Owned<CUgraphExec> capture(const Job& job, CUstream stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "starting a graph capture");
  CUgraph captured = nullptr;
  try {
    for (int call = 0; call < job.calls; ++call) job.queue(call, stream);
  } catch (...) {
    if (driver().cuStreamEndCapture(stream, &captured) == CUDA_SUCCESS) driver().cuGraphDestroy(captured);
    throw;
  }
  check(driver().cuStreamEndCapture(stream, &captured), "capturing a graph");
  const Owned<CUgraph> graph(captured, driver().cuGraphDestroy);
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiating a graph");
  return {executable, driver().cuGraphExecDestroy};
}

std::vector<double> race(const std::vector<Job>& jobs, const detail::Function& idle, int rounds) {
  const Owned<CUstream> stream = make_stream();
  const Owned<CUevent> start = make_event();
  const Owned<CUevent> stop = make_event();
  std::vector<Owned<CUgraphExec>> graphs;
  graphs.reserve(jobs.size());
  for (const Job& job : jobs) graphs.push_back(capture(job, stream.get()));

  std::vector<std::vector<double>> times(jobs.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t n = 0; n < jobs.size(); ++n) {
      idle.launch({.blocks = 1, .params = &idle_cycles, .params_bytes = sizeof idle_cycles, .stream = stream.get()});
      check(driver().cuEventRecord(start.get(), stream.get()), "recording an event");
      check(driver().cuGraphLaunch(graphs[n].get(), stream.get()), "launching a graph");
      check(driver().cuEventRecord(stop.get(), stream.get()), "recording an event");
      check(driver().cuEventSynchronize(stop.get()), "running a graph");
      float milliseconds = 0;
      check(driver().cuEventElapsedTime(&milliseconds, start.get(), stop.get()), "reading a graph's time");
      times[n].push_back(1000.0 * milliseconds / jobs[n].calls);
    }
  }

  std::vector<double> medians(jobs.size());
  std::transform(times.begin(), times.end(), medians.begin(), median);
  return medians;
}

}  // namespace

Timer graph_timer(const std::shared_ptr<detail::Device>& gpu, int rounds) {
  const std::shared_ptr<detail::Function> idle = reference::load_tool_kernel(*gpu, "bench_idle", 1, idle_source);
  return [gpu, idle, rounds](const std::vector<Job>& jobs) {
    gpu->synchronize(nullptr);
    return race(jobs, *idle, rounds);
  };
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace attnjit::bench
