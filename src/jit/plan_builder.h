#pragma once

#include <span>
#include <vector>

#include "attnjit/planner.h"
#include "jit/builder.h"

namespace attnjit::detail {

/// Plans to binaries, as a planner's options say. It refers to the options and to the builder.
class PlanBuilder {
 public:
  PlanBuilder(const PlannerOptions& options, const Builder& builder) : options_(options), builder_(builder) {}

  /// One job for each kernel, still without its compiler. `edited` tells whether a file replaces any source.
  std::vector<Job> jobs_for(const Plan& plan, bool* edited = nullptr) const;
  /// Compiles, or only reads the cache if compiling is off. Warns of kernels that came out slow.
  std::vector<Built> build(std::span<const Job> jobs) const;
  /// Builds each plan for its own target, whatever GPU this machine has.
  std::vector<Built> build_offline(std::span<const Plan> plans, bool line_info) const;

 private:
  std::vector<Built> find_cached(std::span<const Job> jobs) const;

  const PlannerOptions& options_;
  const Builder& builder_;
};

}  // namespace attnjit::detail
