#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "attnjit/plan.h"
#include "plan/launch_record.h"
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
  Arch arch = Arch::sm_90a;
  std::shared_ptr<Device> device;
  std::vector<LoadedKernel> kernels;

  /// The kernel of that name, or null if the plan has none.
  const LoadedKernel* find(std::string_view name) const {
    for (const LoadedKernel& kernel : kernels) {
      if (kernel.record.name == name) return &kernel;
    }
    return nullptr;
  }

  /// Refuses a call that belongs to another operation.
  void require(Operation wanted) const;

  /// `order` if the target has dependent launches, else `Order::serial`.
  Order supported(Order order) const;

  template <class Params>
  void launch(const LoadedKernel& kernel, int blocks, const Params& params, Order order, Stream stream) const {
    kernel.function->launch({blocks, &params, sizeof params, supported(order), stream});
  }
};

}  // namespace attnjit::detail
