#include "dlpack_import.h"

#include <algorithm>
#include <map>
#include <span>

#include "support/fail.h"

namespace attnjit::python {
namespace {

using detail::refuse;

DType dtype_of(std::string_view name, DLDataType given) {
  struct Known {
    DLDataTypeCode code;
    int bits;
    int lanes;
    DType dtype;
  };
  static constexpr Known known[] = {
      {kDLBfloat, 16, 1, DType::bf16},
      {kDLFloat, 16, 1, DType::f16},
      {kDLFloat, 32, 1, DType::f32},
      {kDLInt, 32, 1, DType::int32},
      {kDLInt, 64, 1, DType::int64},
      {kDLInt, 8, 1, DType::int8},
      {kDLUInt, 8, 1, DType::uint8},
      {kDLBool, 8, 1, DType::uint8},
      {kDLFloat8_e4m3fn, 8, 1, DType::fp8_e4m3},
      {kDLFloat8_e5m2, 8, 1, DType::fp8_e5m2},
      {kDLFloat4_e2m1fn, 4, 2, DType::uint8},
  };
  for (const Known& type : known) {
    if (type.code == given.code && type.bits == given.bits && type.lanes == given.lanes) return type.dtype;
  }
  refuse(
      "{} has {}-bit elements of DLPack type {}; expected f16, bf16, f32, fp8 (e4m3fn or e5m2), int8, uint8, bool, "
      "int32 or int64",
      name, given.bits, static_cast<int>(given.code));
}

}  // namespace

const DLPackExchangeAPI* exchange_api(nb::handle type) {
  static std::map<PyObject*, const DLPackExchangeAPI*> known;  // The GIL guards it, and its types are never freed.
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const DLPackExchangeAPI* api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  }
  return known[type.inc_ref().ptr()] =
             api != nullptr && api->header.version.major == 1 && api->dltensor_from_py_object_no_sync != nullptr
                 ? api
                 : nullptr;
}

Export export_by_api(const DLPackExchangeAPI& api, nb::handle object) {
  Export result{.owner = nb::borrow(object)};
  if (api.dltensor_from_py_object_no_sync(object.ptr(), &result.tensor) != 0) throw nb::python_error();
  return result;
}

/// The capsule is left unconsumed, so that it frees the export when it goes.
Export export_by_capsule(std::string_view name, nb::handle object, Stream stream) {
  if (!nb::hasattr(object, "__dlpack__")) {
    throw nb::type_error(
        formatted("{} is of type {}; expected a tensor with __dlpack__", name, nb::inst_name(object).c_str()).c_str());
  }
  // torch exports no tensor that requires grad, not even a weight under no_grad().
  if (nb::getattr(object, "requires_grad", nb::none()).is(Py_True)) {
    return export_by_capsule(name, object.attr("detach")(), stream);
  }
  const auto device = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
  const bool on_gpu = device == kDLCUDA || device == kDLCUDAManaged;
  // The producer orders its pending work before this stream. DLPack calls the default stream 1.
  const nb::object consumer =
      on_gpu ? nb::cast(std::max<std::uintptr_t>(reinterpret_cast<std::uintptr_t>(stream), 1)) : nb::none();

  Export result;
  try {
    result.owner =
        object.attr("__dlpack__")(nb::arg("stream") = consumer, nb::arg("max_version") = nb::make_tuple(1, 1));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    result.owner = object.attr("__dlpack__")(nb::arg("stream") = consumer);
  }
  PyObject* capsule = result.owner.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") != 0) {
    const auto* versioned =
        static_cast<const DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (versioned->version.major != 1) refuse("{} uses DLPack {}; expected version 1", name, versioned->version.major);
    result.tensor = versioned->dl_tensor;
    result.read_only = (versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  } else {
    const void* legacy = PyCapsule_GetPointer(capsule, "dltensor");
    if (legacy == nullptr) throw nb::python_error();
    result.tensor = static_cast<const DLManagedTensor*>(legacy)->dl_tensor;
  }
  return result;
}

Tensor to_tensor(std::string_view name, const DLTensor& from) {
  if (from.ndim > Tensor::max_rank) refuse("{} has rank {}; expected at most {}", name, from.ndim, Tensor::max_rank);
  const void* data = from.data == nullptr ? nullptr : static_cast<const char*>(from.data) + from.byte_offset;
  const DType dtype = dtype_of(name, from.dtype);
  if (from.ndim == 0) return {data, dtype, {1}};
  return {data, dtype, std::span(from.shape, from.ndim),
          std::span(from.strides, from.strides == nullptr ? 0 : from.ndim)};
}

}  // namespace attnjit::python
