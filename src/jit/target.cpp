#include "jit/target.h"

#include "runtime/cuda_device.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

struct Needs {
  int capability;    // Of the GPUs that the target is named after.
  int instructions;  // The oldest GPUs that have all the instructions of its kernels.
};

Needs needs_of(Arch arch) {
  switch (arch) {
    case Arch::sm_80:
      return {80, 80};
    case Arch::sm_86:
      return {86, 80};
    case Arch::sm_89:
      return {89, 89};  // Conversions to and from fp8.
    case Arch::sm_90a:
      return {90, 90};
    case Arch::sm_100:
      return {100, 90};  // Dependent launches.
    case Arch::sm_120:
      return {120, 90};
  }
  refuse("{} is not an Arch", static_cast<int>(arch));
}

std::string advice(const DeviceInfo& gpu) {
  const std::optional<Arch> best = arch_for(gpu.compute_capability);
  if (!best && gpu.compute_capability < 80) return "attnjit needs compute capability 8.0 or later";
  return formatted("plan for {} instead", name(best.value_or(Arch::sm_120)));
}

}  // namespace

void check_runs_on(const Plan& plan, const DeviceInfo& gpu) {
  const int capability = gpu.compute_capability;
  if (plan.arch() == Arch::sm_90a ? capability != 90 : capability < needs_of(plan.arch()).instructions) {
    fail(ErrorCode::unsupported, "the plan is for {}, and {} (compute capability {}.{}) lacks its instructions; {}",
         name(plan.arch()), gpu.name, capability / 10, capability % 10, advice(gpu));
  }
  for (const Kernel& kernel : plan.kernels()) {
    if (kernel.shared_bytes <= gpu.shared_bytes_per_block) continue;
    fail(ErrorCode::unsupported, "{} of the plan for {} needs {} bytes of shared memory, and {} has {} for a block; {}",
         kernel.name, name(plan.arch()), kernel.shared_bytes, gpu.name, gpu.shared_bytes_per_block, advice(gpu));
  }
}

std::string compile_target(Arch arch, const DeviceInfo& gpu) {
  return arch == Arch::sm_90a ? "sm_90a" : formatted("sm_{}", gpu.compute_capability);
}

bool cubin_runs_on(Arch arch, const DeviceInfo& gpu) {
  const int built_for = needs_of(arch).capability;
  if (arch == Arch::sm_90a) return gpu.compute_capability == built_for;
  return gpu.compute_capability / 10 == built_for / 10 && gpu.compute_capability >= built_for;
}

}  // namespace attnjit::detail
