// Gets a tensor from its framework through DLPack, with no copy.
#pragma once

#include <dlpack/dlpack.h>

#include <string_view>

#include "attnjit/tensor.h"
#include "binding.h"

namespace attnjit::python {

struct Export {
  DLTensor tensor{};
  nb::object owner{};  ///< Keeps the memory valid.
  bool read_only = false;
};

/// The type's table of C functions, which give a view without a call into Python, or null.
const DLPackExchangeAPI* exchange_api(nb::handle type);

/// It does not wait for the producer's pending work.
Export export_by_api(const DLPackExchangeAPI& api, nb::handle object);
/// Through `__dlpack__`, which orders the producer's pending work before `stream`.
Export export_by_capsule(std::string_view name, nb::handle object, Stream stream);

/// Refuses a dtype or a rank that a Tensor cannot have. A scalar gets the shape `[1]`.
Tensor to_tensor(std::string_view name, const DLTensor& from);

}  // namespace attnjit::python
