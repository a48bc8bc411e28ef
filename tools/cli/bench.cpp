#include "cli/bench.h"

#include <regex.h>

#include <algorithm>
#include <cstdio>

#include "bench/attention.h"
#include "bench/report.h"
#include "runtime/cuda_device.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

using detail::refuse;

/// A POSIX extended regular expression, found anywhere in a name.
class Pattern {
 public:
  explicit Pattern(const std::string& text) {
    if (regcomp(&regex_, text.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
      refuse("REGEX is {}; expected an extended regular expression", detail::quote(text));
    }
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&regex_); }

  bool matches(const std::string& name) const { return regexec(&regex_, name.c_str(), 0, nullptr, 0) == 0; }

 private:
  regex_t regex_{};
};

struct Selection {
  std::vector<bench::Workload> workloads{};
  std::vector<std::string> overheads{};
};

Selection select(const BenchOptions& options) {
  if (!options.file.empty()) {
    const Spec spec = read_spec(options.file, {});
    return {.workloads = {bench::attention_workload("custom", spec, bench::parse_requests(options.requests))}};
  }
  const Pattern pattern(options.pattern);
  Selection chosen{bench::builtin_workloads(), bench::overhead_names()};
  std::erase_if(chosen.workloads, [&](const bench::Workload& workload) { return !pattern.matches(workload.name); });
  std::erase_if(chosen.overheads, [&](const std::string& name) { return !pattern.matches(name); });
  if (chosen.workloads.empty() && chosen.overheads.empty()) {
    refuse("REGEX is {}, which matches no workload; `attnjit bench --list` names them", detail::quote(options.pattern));
  }
  return chosen;
}

std::vector<bench::Candidate> candidates_of(const BenchOptions& options) {
  std::vector<bench::Candidate> candidates(1);
  for (const std::string& text : options.tunings) {
    const std::vector<std::string_view> settings = detail::split(text, ',');
    candidates.push_back({.label = text, .tuning = parse_tuning({settings.begin(), settings.end()})});
  }
  return candidates;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const Selection chosen = select(options);
  const std::vector<bench::Candidate> candidates = candidates_of(options);
  if (chosen.workloads.empty() && !options.tunings.empty()) {
    refuse("--tune was given, but REGEX matches only overheads, which use the planner's own choices");
  }
  if (options.list && options.json) {
    fmt::print("{}", bench::json_listing(chosen.workloads));
    return 0;
  }
  if (options.list) {
    for (const bench::Workload& workload : chosen.workloads) fmt::print("{}\n", workload.name);
    for (const std::string& name : chosen.overheads) fmt::print("{}\n", name);
    return 0;
  }

  bench::Session session{.planner = planner_options(options.planner)};
  const Arch arch = session.planner.arch.emplace(choose_arch(options.arch));
  session.planner.device = detail::open_cuda_device();
  const detail::DeviceInfo& gpu = session.planner.device->info();

  // The table grows row by row, so that it is of use even if a kernel hangs.
  std::FILE* table = options.json ? stderr : stdout;
  std::vector<bench::Measurement> rows;
  session.report = [&](const bench::Measurement& row) {
    fmt::print(table, "{}", bench::table_row(rows.emplace_back(row)));
    std::fflush(table);
  };
  session.timer = bench::graph_timer(session.planner.device, options.rounds);
  fmt::print(table, "{}", bench::table_header(gpu, arch));
  bench::measure_overheads(session, chosen.overheads);
  bench::measure_workloads(session, chosen.workloads, candidates);

  if (options.json) fmt::print("{}", bench::json_report(gpu, arch, rows));
  return std::ranges::all_of(rows, [](const bench::Measurement& row) { return row.fault.empty(); }) ? 0 : 1;
}

}  // namespace attnjit::cli
