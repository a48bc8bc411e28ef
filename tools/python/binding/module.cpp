// attnjit._core: the library with positional arguments. The Python files beside it give it its public face.
#include "binding.h"

NB_MODULE(_core, m) {
  nanobind::set_leak_warnings(false);  // torch's operator registry keeps the package alive past the end.
  attnjit::python::bind_errors();
  attnjit::python::bind_planning(m);
  attnjit::python::bind_launching(m);
  attnjit::python::bind_pages(m);
  attnjit::python::bind_reference(m);
  attnjit::python::bind_signature(m);
  attnjit::python::bind_tensor_fields(m);
}
