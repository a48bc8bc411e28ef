// The commands that need no GPU. Each prints its result to stdout, returns the exit status, and throws Error.
#pragma once

#include <string>
#include <vector>

#include "cli/inputs.h"

namespace attnjit::cli {

struct SpecOptions {
  std::string file{};
  SpecFlags spec{};
};

struct ExplainOptions {
  std::string file{};
  SpecFlags spec{};
  std::string arch{};
  std::string operation{};
  std::vector<std::string> tuning{};
  PlannerFlags planner{};
};

struct EmitOptions {
  std::string file{};
  SpecFlags spec{};
  std::string arch{};
  std::string operation{};
  std::vector<std::string> tuning{};
  PlannerFlags planner{};
  std::string folder{};
  std::string kernel{};
  bool ptx = false;
  bool sass = false;
  bool cubin = false;
};

struct CompileOptions {
  std::vector<std::string> files{};
  SpecFlags spec{};
  std::vector<std::string> archs{};
  std::vector<std::string> operations{};
  std::vector<std::string> tuning{};
  PlannerFlags planner{};
  std::string bundle{};
  bool line_info = false;
};

enum class CacheAction { list, verify, prune, clear };

struct CacheOptions {
  CacheAction action = CacheAction::list;
  std::string cache_dir{};
  std::string max_size{};
};

int print_spec(const SpecOptions& options);
int explain(const ExplainOptions& options);
int emit(const EmitOptions& options);
int compile(const CompileOptions& options);
int tend_cache(const CacheOptions& options);

}  // namespace attnjit::cli
