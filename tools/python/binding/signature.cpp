// Sums up the arguments of a call in a few bytes, by which Python finds what it derived from an earlier such call.
#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "binding.h"
#include "dlpack_import.h"

namespace attnjit::python {
namespace {

/// Each `add` returns false for a value that it cannot tell from all others.
class Signature {
 public:
  Signature(nb::handle tensor_types, nb::handle dtype_type) : tensor_types_(tensor_types), dtype_type_(dtype_type) {
    bytes_.reserve(512);
  }

  /// A plain value with all that it holds. The type counts too, as 1, 1.0 and True do not mean the same.
  bool add_value(nb::handle value, int depth = 0) {
    PyObject* object = value.ptr();
    put(Py_TYPE(object));
    if (value.is_none() || PyBool_Check(object) || value.type().is(dtype_type_)) return put(object);  // Singletons.
    if (PyFloat_CheckExact(object)) return put(PyFloat_AsDouble(object));
    if (std::int64_t number = 0; PyLong_CheckExact(object)) return nb::try_cast(value, number) && put(number);
    if (std::string_view text; PyUnicode_CheckExact(object)) return nb::try_cast(value, text) && add_text(text);
    if (depth == deepest) return false;
    if (PyDict_CheckExact(object)) {
      put(nb::len(value));
      for (const auto& [key, member] : nb::borrow<nb::dict>(value)) {
        if (!add_value(key, depth + 1) || !add_value(member, depth + 1)) return false;
      }
      return true;
    }
    if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object)) return false;
    put(nb::len(value));
    bool known = true;
    for (const nb::handle member : value) known = known && add_value(member, depth + 1);
    return known;
  }

  /// Its device, dtype and rank, and the sizes of its last `dims` dimensions.
  bool add_tensor(nb::handle value, int dims) {
    put(value.type().ptr());
    if (value.is_none()) return true;
    if (PySequence_Contains(tensor_types_.ptr(), value.type().ptr()) != 1) return false;
    const DLPackExchangeAPI* api = exchange_api(value.type());
    DLTensor tensor{};
    if (api == nullptr || api->dltensor_from_py_object_no_sync(value.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    put(tensor.device);
    put(tensor.dtype);
    put(tensor.ndim);
    for (const std::int64_t size : std::span(tensor.shape, tensor.ndim).last(std::min(dims, tensor.ndim))) put(size);
    return true;
  }

  /// A hook's number is a run-time argument, so only its type counts.
  bool add_scalar(nb::handle value) {
    return PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr()) ? put(value.type().ptr())
                                                                             : add_tensor(value, 0);
  }

  bool add_text(std::string_view text) {
    put(text.size());
    bytes_ += text;
    return true;
  }

  nb::bytes bytes() const { return nb::bytes(bytes_.data(), bytes_.size()); }

 private:
  static constexpr int deepest = 8;

  template <class T>
  bool put(const T value) {
    const auto raw = std::as_bytes(std::span(&value, 1));
    bytes_.append(reinterpret_cast<const char*>(raw.data()), raw.size());
    return true;
  }

  nb::handle tensor_types_;
  nb::handle dtype_type_;
  std::string bytes_;
};

/// `tensor_dims` names the arguments that are tensors, each with how many of its last dimensions count.
std::optional<nb::bytes> signature(const nb::dict& arguments, const nb::dict& tensor_dims,
                                   const nb::tuple& tensor_types, nb::handle dtype_type) {
  Signature result(tensor_types, dtype_type);
  for (const auto& [key, value] : arguments) {
    std::string_view name;
    if (!nb::try_cast(key, name)) return std::nullopt;
    result.add_text(name);
    const nb::handle dims = PyDict_GetItem(tensor_dims.ptr(), key.ptr());
    const bool known = dims                           ? result.add_tensor(value, nb::cast<int>(dims))
                       : name.starts_with("tensors.") ? result.add_tensor(value, 0)
                       : name.starts_with("scalars.") ? result.add_scalar(value)
                                                      : result.add_value(value);
    if (!known) return std::nullopt;
  }
  return result.bytes();
}

}  // namespace

void bind_signature(nb::module_& m) { m.def("signature", &signature); }

}  // namespace attnjit::python
