// Runs workloads and reports what it measured.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attnjit/planner.h"
#include "bench/timer.h"
#include "bench/workload.h"
#include "plan/make_plan.h"

namespace attnjit::bench {

struct Measurement {
  std::string name{};
  std::string tuning{};  ///< Empty for the planner's own choices.
  std::optional<double> microseconds{};
  Work work{};
  std::optional<double> error{};  ///< The largest relative L2 error of a sampled row.
  std::string fault{};            ///< Why it did not run, or what is wrong with its result.
};

/// One way to plan a workload. The default has no label and no tuning.
struct Candidate {
  std::string label{};
  detail::Tuning tuning{};
};

struct Session {
  PlannerOptions planner{};  ///< With its `arch` and `device` set.
  Timer timer{};
  std::function<void(const Measurement&)> report{};
};

/// Compiles all kernels first, in parallel. Then the candidates take turns on each workload's inputs. One that fails is
/// reported, and the rest go on unless the device has failed too.
void measure_workloads(const Session& session, const std::vector<Workload>& workloads,
                       const std::vector<Candidate>& candidates);

/// What a Llama 3 8B layer costs besides its attention kernels.
std::vector<std::string> overhead_names();
void measure_overheads(const Session& session, const std::vector<std::string>& names);

}  // namespace attnjit::bench
