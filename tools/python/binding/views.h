#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "dlpack_import.h"
#include "runtime/tensor_fields.h"
#include "site.h"

namespace attnjit::python {

using detail::Access;

/// A CUstream as Python holds it, or None.
using StreamHandle = std::optional<std::uintptr_t>;

/// Makes views of DLPack tensors, and keeps their memory valid for as long as it lives.
class Views {
 public:
  Views(const Site& site, StreamHandle stream) : site_(site), stream_(stream) {}

  /// Where to queue work on the views: the stream given, else that of the first tensor's framework, else the default
  /// one. It comes after the pending work of every tensor's framework.
  Stream stream() { return reinterpret_cast<Stream>(*(stream_ = stream_.value_or(0))); }

  /// None gives an absent Tensor.
  Tensor of(std::string_view name, nb::handle object, Access access);
  Workspace workspace(nb::handle object);

 private:
  void follow(const DLPackExchangeAPI& producer, DLDevice place);

  Site site_;
  StreamHandle stream_;
  const DLPackExchangeAPI* followed_ = nullptr;
  std::vector<nb::object> owners_;
  std::vector<std::shared_ptr<const void>> loans_;
};

}  // namespace attnjit::python
