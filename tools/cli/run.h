#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/inputs.h"

namespace attnjit::cli {

struct RunOptions {
  std::string file{};
  SpecFlags spec{};
  std::string input{};
  std::string output{};
  std::string layout = "nhd";
  bool check = false;
  std::string requests{};
  std::uint64_t seed = 0;
  std::string arch{};
  bool emulate = false;
  std::vector<std::string> tuning{};
  PlannerFlags planner{};
};

/// Runs attention on a seeded batch, a dump or a tensor file. Returns the exit status, and throws Error.
int run(const RunOptions& options);

}  // namespace attnjit::cli
