// What `attnjit bench` can time. Each operation has a Trial of its own, and its workloads join `builtin_workloads`.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attnjit/dispatch.h"
#include "bench/device_data.h"
#include "reference/compare.h"
#include "reference/generate.h"

namespace attnjit::bench {

/// What one call must do at the least.
struct Work {
  double flops = 0;
  double bytes = 0;

  /// How many copies of the inputs the calls rotate over, so that none finds its data in the L2 cache.
  int input_sets() const;
};

/// A workload's inputs on a device.
class Trial {
 public:
  /// Queues one call on input set `set`, which is below `work().input_sets()`.
  using Call = std::function<void(int set, Stream stream)>;

  virtual ~Trial() = default;
  virtual Work work() const = 0;
  /// Does whatever is not timed, on the default stream. The call is valid while the Trial and the kernels are.
  virtual Call prepare(const Dispatch& kernels) = 0;
  /// Makes the call once, and judges its result. Returns nothing if the workload has no reference.
  virtual std::optional<reference::Verdict> check(const Call& call) = 0;
};

struct Workload {
  std::string name;
  Spec spec;
  Operation operation = Operation::attention;
  std::function<std::unique_ptr<Trial>(const std::shared_ptr<detail::Device>& device, DeviceData& data)> set_up;
  std::vector<reference::Lengths> requests{};  ///< For listings.
  double deviation = 1;                        ///< Of the logits, likewise.
};

std::vector<Workload> builtin_workloads();

}  // namespace attnjit::bench
