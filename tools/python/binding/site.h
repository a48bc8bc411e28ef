#pragma once

#include <memory>
#include <optional>

#include "attnjit/dispatch.h"
#include "runtime/device.h"

namespace attnjit::python {

/// Where kernels run.
struct Site {
  std::shared_ptr<detail::Device> device;

  /// Its ordinal. The emulator has none, and takes CPU tensors.
  std::optional<int> gpu() const { return device->info().ordinal; }
};

/// A Dispatch, and where it was loaded.
struct Kernels {
  Dispatch dispatch;
  Site site;
};

}  // namespace attnjit::python
