// A naive fp32 kernel, for cases that would take the float64 reference too long.
#pragma once

#include <memory>

#include "reference/attend.h"
#include "reference/runner.h"

namespace attnjit::reference {

/// It covers every batch form, the built-in masks, softcap, ALiBi, sinks, RoPE and 8-bit tensors.
/// Keep one: making it compiles its kernels.
class NaiveAttention {
 public:
  explicit NaiveAttention(std::shared_ptr<detail::Device> device);

  /// It has no custom masks, hooks, lists, bias, block scales, split Q or factors for each request.
  static bool computes(const Problem& problem);

  /// All rows. `placed` is `problem` on this device.
  Expected attend(const Problem& problem, const DeviceProblem& placed) const;

 private:
  std::shared_ptr<detail::Device> device_;
  std::unique_ptr<detail::Function> widen_;
  std::unique_ptr<detail::Function> attend_;
};

}  // namespace attnjit::reference
