#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/bundle.h"
#include "attnjit/dispatch.h"
#include "attnjit/event.h"
#include "attnjit/export.h"
#include "attnjit/plan.h"
#include "attnjit/spec.h"

namespace attnjit {

namespace detail {
class Device;
}

/// The library's version, such as "0.1.0".
ATTNJIT_API std::string_view version();

struct PlannerOptions {
  /// Default: the GPU of the current CUDA context if this process has one. Otherwise plans are for sm_90a, and `load`
  /// plans again if it then finds another GPU.
  std::optional<Arch> arch{};
  /// Default: `ATTNJIT_CACHE_DIR`, else `attnjit` in the XDG cache folder. An empty path turns the cache off.
  std::optional<std::filesystem::path> cache_dir{};
  /// Past this, the least recently used entries go. Default: `ATTNJIT_CACHE_SIZE`, else 1 GiB.
  std::optional<std::uint64_t> cache_bytes{};
  /// Searched in order, before the cache.
  std::vector<Bundle> bundles{};
  /// If false, a kernel that is in no bundle and not in the cache is a `no_compiler` error.
  bool compile = true;
  /// NVRTC's file, or a folder or installation that holds it. Default: `ATTNJIT_NVRTC`, else the usual places.
  std::filesystem::path nvrtc{};
  /// How many kernels are compiled at once. Default: one for each core, up to 16.
  int compile_threads = 0;
  /// A folder that `attnjit emit` wrote, whose files, edited or not, replace the generated sources of the same spec.
  /// Default: `ATTNJIT_SOURCE_DIR`.
  std::filesystem::path source_dir{};
  /// Told of each hit, miss, compile and load. It is called from any thread, but from one at a time.
  /// `ATTNJIT_LOG` writes the same to stderr.
  std::function<void(const Event&)> log{};
  /// Runs kernels somewhere other than the current CUDA context, such as in the emulator.
  std::shared_ptr<detail::Device> device{};
  /// If false, no kernel starts before the previous one has ended, which helps to rule out a race. The kernels stay the
  /// same. Default: `ATTNJIT_DEPENDENT_LAUNCH`, else true.
  std::optional<bool> dependent_launch{};
};

/// A kernel after compiling. The figures are for each thread.
struct CompiledKernel {
  std::string name{};
  std::string cubin{};
  std::string log{};
  int registers = 0;
  int spill_bytes = 0;
  int stack_bytes = 0;
  bool from_cache = false;
};

/// Turns specs into plans, and plans into loaded kernels. Safe to share between threads.
class ATTNJIT_API Planner {
 public:
  explicit Planner(PlannerOptions options = {});

  /// Needs no GPU, driver or compiler.
  Plan plan(const Spec& spec, Operation operation = Operation::attention) const;
  Plan plan(const Spec& spec, Operation operation, Arch arch) const;
  /// Finds the plan's kernels in a bundle or the cache, or compiles them, then loads them.
  Dispatch load(const Plan& plan) const;

  /// Compiles for each plan's own target into the cache, all side by side, and gives the kernels plan by plan.
  /// Needs no GPU or driver.
  std::vector<CompiledKernel> compile(std::span<const Plan> plans) const;
  /// Compiles in the same way into a bundle. Line info makes it several times larger.
  Bundle bundle(std::span<const Plan> plans, bool line_info = false) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace attnjit
