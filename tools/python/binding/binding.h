// What every file of the binding starts from. A conversion must be the same in all of them, so all are included here.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace attnjit::python {

namespace nb = nanobind;

void bind_errors();
void bind_planning(nb::module_& m);
void bind_launching(nb::module_& m);
void bind_pages(nb::module_& m);
void bind_reference(nb::module_& m);
void bind_signature(nb::module_& m);
void bind_tensor_fields(nb::module_& m);

/// Bytes that are not UTF-8 are replaced.
inline nb::object to_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

}  // namespace attnjit::python
