#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "attnjit/dispatch.h"
#include "attnjit/export.h"
#include "attnjit/plan.h"
#include "attnjit/spec.h"

namespace attnjit {

namespace detail {
class Device;
}

struct PlannerOptions {
  /// Default: the GPU of the current CUDA context if this process has one, else sm_90a.
  std::optional<Arch> arch{};
  /// Default: `ATTNJIT_CACHE_DIR`, else `attnjit` in the XDG cache folder.
  std::optional<std::filesystem::path> cache_dir{};
  /// Runs kernels somewhere other than the current CUDA context, such as in the emulator.
  std::shared_ptr<detail::Device> device{};
};

/// Turns specs into plans, and plans into loaded kernels. Safe to share between threads.
class ATTNJIT_API Planner {
 public:
  explicit Planner(PlannerOptions options = {});

  /// Needs no GPU, driver or compiler.
  Plan plan(const Spec& spec, Operation operation = Operation::attention) const;
  /// Finds the plan's kernels in the cache or compiles them, then loads them.
  Dispatch load(const Plan& plan) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace attnjit
