#include "bench/session.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "attnjit/error.h"
#include "reference/parallel.h"

namespace attnjit::bench {
namespace {

struct Loaded {
  std::optional<Dispatch> kernels;
  std::string fault;
};

/// Each distinct plan of a session, compiled and loaded.
class Kernels {
 public:
  Kernels(const Session& session, const std::vector<Workload>& workloads, const std::vector<Candidate>& candidates) {
    std::vector<std::tuple<const Workload*, detail::Tuning, Loaded*>> wanted;
    for (const Workload& workload : workloads) {
      for (const Candidate& candidate : candidates) {
        const auto [entry, is_new] = loaded_.try_emplace(key(workload, candidate));
        if (is_new) wanted.emplace_back(&workload, candidate.tuning, &entry->second);
      }
    }
    const Planner planner(session.planner);
    reference::parallel_for(wanted.size(), [&](std::size_t n) {
      const auto& [workload, tuning, loaded] = wanted[n];
      try {
        loaded->kernels =
            planner.load(detail::make_plan(workload->spec, workload->operation, *session.planner.arch, tuning));
      } catch (const Error& error) {
        loaded->fault = error.what();
      }
    });
  }

  const Loaded& of(const Workload& workload, const Candidate& candidate) const {
    return loaded_.at(key(workload, candidate));
  }

 private:
  using Key = std::tuple<std::string, Operation, detail::Tuning>;
  static Key key(const Workload& workload, const Candidate& candidate) {
    return {workload.spec.to_json(), workload.operation, candidate.tuning};
  }

  std::map<Key, Loaded> loaded_;
};

/// Whole rounds over the input sets that take about 3 ms at an H100's best speed.
int calls_for(const Work& work) {
  const double best_microseconds = std::max({work.flops / 700e6, work.bytes / 3e6, 1.0});
  const int sets = work.input_sets();
  return sets * std::max(1, static_cast<int>(std::lround(3000 / best_microseconds / sets)));
}

/// Returns the call if it ran, whether its result is right or not.
Trial::Call try_candidate(const Session& session, Trial& trial, const Dispatch& kernels, Measurement& row) {
  try {
    Trial::Call call = trial.prepare(kernels);
    if (const std::optional<reference::Verdict> verdict = trial.check(call)) {
      row.error = verdict->worst_row_error;
      row.fault = verdict->fault;
    }
    return call;
  } catch (const Error& error) {
    row.fault = error.what();
  }
  try {
    session.planner.device->synchronize(nullptr);
  } catch (const Error&) {
    session.report(row);
    throw;
  }
  return {};
}

void measure(const Session& session, DeviceData& data, const Kernels& kernels, const Workload& workload,
             const std::vector<Candidate>& candidates) {
  std::unique_ptr<Trial> trial;
  std::vector<Measurement> rows;
  std::vector<Job> jobs;
  std::vector<std::size_t> timed_rows;
  for (const Candidate& candidate : candidates) {
    const Loaded& loaded = kernels.of(workload, candidate);
    Measurement& row =
        rows.emplace_back(Measurement{.name = workload.name, .tuning = candidate.label, .fault = loaded.fault});
    if (!loaded.kernels) continue;
    if (!trial) trial = workload.set_up(session.planner.device, data);
    row.work = trial->work();
    const Trial::Call call = try_candidate(session, *trial, *loaded.kernels, row);
    if (!call) continue;
    const int sets = row.work.input_sets();
    jobs.push_back({[call, sets](int n, Stream stream) { call(n % sets, stream); }, calls_for(row.work)});
    timed_rows.push_back(rows.size() - 1);
  }

  const std::vector<double> times = session.timer(jobs);
  for (std::size_t n = 0; n < jobs.size(); ++n) rows[timed_rows[n]].microseconds = times[n];
  for (const Measurement& row : rows) session.report(row);
}

}  // namespace

void measure_workloads(const Session& session, const std::vector<Workload>& workloads,
                       const std::vector<Candidate>& candidates) {
  if (workloads.empty()) return;
  const Kernels kernels(session, workloads, candidates);
  DeviceData data(session.planner.device);
  for (const Workload& workload : workloads) measure(session, data, kernels, workload, candidates);
}

}  // namespace attnjit::bench
