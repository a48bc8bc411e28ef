#include "jit/find_bundled.h"

#include <algorithm>

#include "jit/stopwatch.h"
#include "jit/target.h"
#include "plan/target.h"
#include "spec/used_keys.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

/// Kernels hold the scale in fp32, so `1 / sqrt(d)` and `pow(d, -0.5)` are one scale, though the doubles may differ.
std::string computed_by(Spec spec, Operation operation) {
  spec.scale = static_cast<float>(*spec.scale);
  return used_keys(spec, name(operation));
}

/// A test of whether a bundle's entry computes what the plan does.
auto computes_as(const Plan& plan) {
  const Operation operation = plan.operation();
  return [operation, wanted = computed_by(plan.spec(), operation)](const BundleEntry& entry) {
    return entry.item.operation == operation && computed_by(entry.item.spec, operation) == wanted;
  };
}

int capability_of(Arch arch) { return target_of(arch).capability; }

/// Whether bundled kernels suit the plan's target and the GPU. Those for an older model of the same generation do.
bool suits(const BundleEntry& entry, const Plan& plan, const DeviceInfo& gpu) {
  const auto fits = [&](const BundledKernel& kernel) {
    return kernel.record.shared_bytes <= gpu.shared_bytes_per_block;
  };
  return capability_of(entry.item.arch) <= capability_of(plan.arch()) && cubin_runs_on(entry.item.arch, gpu) &&
         std::ranges::all_of(entry.kernels, fits);
}

bool holds(const Bundle& bundle, const Plan& plan) {
  return std::ranges::any_of(bundle.data().entries, computes_as(plan));
}

}  // namespace

const BundleEntry* find_bundled(std::span<const Bundle> bundles, const Plan& plan, const DeviceInfo& gpu,
                                const Builder& reporter) {
  const BundleEntry* best = nullptr;
  for (const Bundle& bundle : bundles) {
    if (!bundle.current() && holds(bundle, plan)) {
      reporter.report(warning(std::string(name(plan.operation())),
                              formatted("{} is passed over: it has another kernel ABI", bundle.data().origin)));
    }
    const auto computes = computes_as(plan);
    for (const BundleEntry& entry : bundle.data().entries) {
      if (bundle.current() && suits(entry, plan, gpu) && computes(entry) &&
          (best == nullptr || capability_of(entry.item.arch) > capability_of(best->item.arch)))
        best = &entry;
    }
  }
  return best;
}

std::string how_to_bundle(std::span<const Bundle> bundles, const Plan& plan, const DeviceInfo& gpu) {
  const Arch arch = cubin_runs_on(plan.arch(), gpu) ? plan.arch() : arch_for(gpu).value_or(plan.arch());
  for (const Bundle& bundle : bundles) {
    if (bundle.current() || !holds(bundle, plan)) continue;
    return formatted(
        "The kernels in {0} have ABI {1}, and this attnjit has ABI {2}. On a machine with NVRTC, run:\n"
        "  attnjit compile '{0}' -o new.bundle",
        bundle.data().origin, bundle.data().abi, kernel_abi);
  }
  return formatted(
      "No bundle has {0} for this spec and {1}. To make one, run this on a machine with NVRTC:\n"
      "attnjit compile - --operation {0} --arch {1} -o extra.bundle <<'SPEC'\n{2}\nSPEC",
      name(plan.operation()), name(arch), plan.spec().to_json());
}

}  // namespace attnjit::detail
