#pragma once

#include <string>
#include <vector>

#include "cli/inputs.h"

namespace attnjit::cli {

struct BenchOptions {
  std::string pattern{};
  std::string file{};
  std::string requests{};
  std::string arch{};
  std::vector<std::string> tunings{};  ///< Each is one more candidate: "NAME=VALUE,NAME=VALUE".
  int rounds = 7;
  bool json = false;
  bool list = false;
  PlannerFlags planner{};
};

/// Times workloads on the GPU. Returns 1 if a candidate failed or was wrong, and throws Error.
int run_bench(const BenchOptions& options);

}  // namespace attnjit::cli
