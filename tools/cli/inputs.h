// What several commands share: reading a spec, choosing a target, and setting up a Planner.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "attnjit/planner.h"
#include "plan/make_plan.h"

namespace attnjit::cli {

/// Flags that pick a spec out of a model, or change one.
struct SpecFlags {
  std::optional<int> layer{};
  bool absorbed = false;
  std::optional<int> tensor_parallel{};
  std::optional<int> page_size{};
  std::string dtype{};
  std::string kv_dtype{};
  std::optional<int> max_positions{};

  bool operator==(const SpecFlags&) const = default;
};

struct PlannerFlags {
  std::string cache_dir{};
  std::string source_dir{};
  std::vector<std::string> bundles{};
  bool no_compile = false;
  int jobs = 0;
  bool verbose = false;
};

/// The one spec that a file gives. The file is a spec, a config.json or its folder, a dump, or "-" for standard input.
Spec read_spec(const std::string& file, const SpecFlags& flags);

/// If the file is a folder that ATTNJIT_DUMP wrote, the tensor file in it. Otherwise nothing.
std::string dumped_call(const std::string& file);

/// The file itself, or the one in a model's or a dump's folder that has its spec.
std::filesystem::path spec_file(const std::string& file);

/// The target of that name. With no name, that of the dump `file`, else that of the GPU present, else sm_90a.
Arch choose_arch(const std::string& name, const std::string& file = {});

/// Reads each `NAME=VALUE`.
detail::Tuning parse_tuning(const std::vector<std::string>& settings);

/// Warnings go to stderr, and with `verbose` so do all other events.
PlannerOptions planner_options(const PlannerFlags& flags);

}  // namespace attnjit::cli
