// Python's tensors as the library's argument structs, with no copy.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/dispatch.h"
#include "dlpack.h"
#include "runtime/device.h"
#include "support/fail.h"

namespace attnjit::python {

namespace nb = nanobind;

/// Where kernels run.
struct Site {
  std::shared_ptr<detail::Device> device;

  /// Its ordinal. The emulator has none, and takes CPU tensors.
  std::optional<int> gpu() const { return device->info().ordinal; }
};

/// A CUstream as Python holds it, or None.
using StreamHandle = std::optional<std::uintptr_t>;

/// A Python integer, which is refused by name if it does not fit.
template <class T = int>
T whole_number(std::string_view name, nb::handle value) {
  T number{};
  if (nb::try_cast(value, number)) return number;
  if (PyIndex_Check(value.ptr()) == 0) {
    throw nb::type_error(
        formatted("{} is of type {}; expected an integer", name, nb::inst_name(value).c_str()).c_str());
  }
  detail::refuse("{} is {:.40}; expected a number of up to {} bits", name, nb::str(value).c_str(), 8 * sizeof(T) - 1);
}

inline std::optional<int> optional_number(std::string_view name, nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(whole_number(name, value));
}

/// Makes views of DLPack tensors, and keeps their memory valid for as long as it lives.
class Views {
 public:
  Views(const Site& site, StreamHandle stream) : site_(site), stream_(stream) {}

  /// Where to queue work on the views: the stream given, else that of the first tensor's framework, else the default
  /// one. It comes after the pending work of every tensor's framework.
  Stream stream() { return reinterpret_cast<Stream>(*(stream_ = stream_.value_or(0))); }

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
  void follow(const dlpack::ExchangeApi& producer, const dlpack::Tensor& tensor);

  Site site_;
  StreamHandle stream_;
  const dlpack::ExchangeApi* followed_ = nullptr;
  std::vector<nb::object> owners_;
  std::vector<std::shared_ptr<const void>> loans_;
};

/// The arguments that a method of Dispatch may write to.
std::vector<std::string> written_by(std::string_view method);

}  // namespace attnjit::python
