#include "jit/target.h"

#include <algorithm>

#include "plan/target.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// From 12.1 on, integrated GPUs take the cubins of desktop ones.
bool is_tegra(const DeviceInfo& gpu) {
  const auto names_it = [&](const Target& target) {
    return target.tegra && target.capability == gpu.compute_capability;
  };
  return (gpu.integrated && gpu.compute_capability < 120) || std::ranges::any_of(targets(), names_it);
}

bool has_instructions(const Target& target, int capability) {
  if (target.arch == Arch::sm_90a) return capability == 90;
  return capability >= (target.dependent_launch() ? 90 : target.fp8_conversions() ? 89 : 80);
}

std::string advice(const DeviceInfo& gpu) {
  const std::optional<Arch> best = arch_for(gpu);
  return best ? formatted("plan for {} instead", name(*best)) : "attnjit needs compute capability 8.0 or later";
}

}  // namespace

std::optional<Arch> arch_for(const DeviceInfo& gpu) {
  std::optional<Arch> best;
  for (const Target& target : targets()) {
    const bool only_its_own = target.tegra || target.arch == Arch::sm_90a;
    if (only_its_own ? target.capability == gpu.compute_capability : target.capability <= gpu.compute_capability) {
      best = target.arch;
    }
  }
  return best;
}

void check_runs_on(const Plan& plan, const DeviceInfo& gpu) {
  const int capability = gpu.compute_capability;
  if (!has_instructions(target_of(plan.arch()), capability)) {
    fail(ErrorCode::unsupported, "the plan is for {}, and {} (compute capability {}.{}) lacks its instructions; {}",
         name(plan.arch()), gpu.name, capability / 10, capability % 10, advice(gpu));
  }
  for (const Kernel& kernel : plan.kernels()) {
    if (kernel.shared_bytes <= gpu.shared_bytes_per_block) continue;
    fail(ErrorCode::unsupported, "{} of the plan for {} needs {} bytes of shared memory, and {} has {} for a block; {}",
         kernel.name, name(plan.arch()), kernel.shared_bytes, gpu.name, gpu.shared_bytes_per_block, advice(gpu));
  }
}

bool cubin_runs_on(Arch arch, const DeviceInfo& gpu) {
  const Target& target = target_of(arch);
  if (arch == Arch::sm_90a || target.tegra || is_tegra(gpu)) return gpu.compute_capability == target.capability;
  return gpu.compute_capability / 10 == target.capability / 10 && gpu.compute_capability >= target.capability;
}

std::string compile_target(Arch arch, const DeviceInfo& gpu) {
  return cubin_runs_on(arch, gpu) ? std::string(name(arch)) : formatted("sm_{}", gpu.compute_capability);
}

}  // namespace attnjit::detail
