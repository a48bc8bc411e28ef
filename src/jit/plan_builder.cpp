#include "jit/plan_builder.h"

#include "jit/compile_log.h"
#include "jit/edited_sources.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "jit/stopwatch.h"
#include "support/fail.h"

namespace attnjit::detail {

std::vector<Job> PlanBuilder::jobs_for(const Plan& plan, bool* edited) const {
  std::vector<Job> jobs;
  for (const Kernel& kernel : plan.kernels()) {
    const std::optional<std::string> text = edited_source(options_.source_dir, kernel, builder_);
    if (text && edited != nullptr) *edited = true;
    jobs.push_back({nullptr, kernel.name, text.value_or(kernel.source)});
  }
  return jobs;
}

std::vector<Built> PlanBuilder::build(std::span<const Job> jobs) const {
  std::vector<Built> results = options_.compile ? builder_.build(jobs) : find_cached(jobs);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (const std::string why = slowdown_in(results[i].binary.log); !why.empty()) {
      builder_.report(warning(jobs[i].name, formatted("it is right but slow: {}", why)));
    }
  }
  return results;
}

std::vector<Built> PlanBuilder::find_cached(std::span<const Job> jobs) const {
  std::vector<Built> results;
  for (const Job& job : jobs) {
    std::optional<Binary> binary = builder_.cached(job);
    if (!binary) fail(ErrorCode::no_compiler, "{} is not in the cache, and compiling is switched off", job.name);
    results.push_back({.binary = std::move(*binary)});
  }
  return results;
}

std::vector<Built> PlanBuilder::build_offline(std::span<const Plan> plans, bool line_info) const {
  const std::filesystem::path library = find_nvrtc({.given = options_.nvrtc});
  std::vector<Job> jobs;
  for (const Plan& plan : plans) {
    const auto nvrtc = std::make_shared<Nvrtc>(library, std::string(name(plan.arch())), line_info);
    for (Job& job : jobs_for(plan)) jobs.emplace_back(std::move(job)).compiler = nvrtc;
  }
  return build(jobs);
}

}  // namespace attnjit::detail
