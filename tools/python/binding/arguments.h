// Python's tensors as the library's argument structs, with no copy.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/dispatch.h"
#include "runtime/device.h"

namespace attnjit::python {

namespace nb = nanobind;

/// Where kernels run.
struct Site {
  std::shared_ptr<detail::Device> device;
  std::optional<int> gpu;  ///< Its ordinal. The emulator has none, and takes CPU tensors.
};

/// Makes views of DLPack tensors, and keeps their memory valid for as long as it lives.
class Views {
 public:
  /// Work on the views will be queued on `stream`.
  Views(const Site& site, Stream stream) : site_(site), stream_(stream) {}

  /// None gives an absent Tensor.
  Tensor of(std::string_view name, nb::handle object, bool written);
  Workspace workspace(nb::handle object);

  // Each takes tensors by the names of their fields, and refuses other names. An argument that is a struct itself is
  // flattened, as in "cached.v", "tensors.bias" and "parts.0.lse".
  void read(const nb::dict& given, Batch& batch);
  void read(const nb::dict& given, AttentionArgs& args);
  void read(const nb::dict& given, MergeArgs& args);
  void read(const nb::dict& given, AppendArgs& args);
  void read(const nb::dict& given, MlaAppendArgs& args);
  void read(const nb::dict& given, MlaGatherArgs& args);
  void read(const nb::dict& given, MlaExpandArgs& args);

 private:
  Site site_;
  Stream stream_;
  std::vector<nb::object> owners_;
  std::vector<std::shared_ptr<const void>> loans_;
};

/// The arguments that a method of Dispatch may write to.
std::vector<std::string> written_by(std::string_view method);

}  // namespace attnjit::python
