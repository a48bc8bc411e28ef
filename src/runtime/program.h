#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/plan.h"
#include "codegen/launch_record.h"
#include "runtime/debug/options.h"
#include "runtime/device.h"

namespace attnjit::detail {

struct LoadedKernel {
  LaunchRecord record;
  std::unique_ptr<Function> function;
};

/// What a Dispatch holds: a plan's kernels on one device.
struct Program {
  Spec spec;  ///< Resolved.
  Operation operation = Operation::attention;
  std::string used_spec;  ///< The keys of the spec that the operation uses.
  std::string identity;   ///< A digest that is the same for programs that can stand for each other.
  bool dependent_launch = false;
  std::shared_ptr<Device> device;
  std::vector<LoadedKernel> kernels;
  Arch arch = Arch::sm_90a;
  DebugOptions debug;
  std::shared_ptr<const Program> checker;  ///< The spec's operation `check`, for attention with `debug.check`.

  /// The kernel of that name, or null if the plan has none.
  const LoadedKernel* find(std::string_view name) const {
    for (const LoadedKernel& kernel : kernels) {
      if (kernel.record.name == name) return &kernel;
    }
    return nullptr;
  }

  /// Refuses a call that belongs to another operation.
  void require(Operation wanted) const;

  Order supported(Order order) const { return dependent_launch ? order : Order::serial; }

  template <class Params>
  void launch(const LoadedKernel& kernel, int blocks, const Params& params, Order order, Stream stream) const {
    kernel.function->launch({blocks, &params, sizeof params, supported(order), stream});
  }
};

}  // namespace attnjit::detail
