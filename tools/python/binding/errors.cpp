// Each Error becomes an exception of attnjit._errors.
#include "attnjit/error.h"
#include "binding.h"

namespace attnjit::python {
namespace {

const char* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_spec:
      return "SpecError";
    case ErrorCode::invalid_argument:
      return "ArgumentError";
    case ErrorCode::unsupported:
      return "UnsupportedError";
    case ErrorCode::no_compiler:
    case ErrorCode::compile_failed:
      return "CompileError";
    case ErrorCode::no_device:
    case ErrorCode::device_failed:
      return "DeviceError";
    case ErrorCode::io_failed:
      return "FileError";
    case ErrorCode::out_of_pages:
      return "OutOfPagesError";
  }
  return "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object message = to_text(error.what());
    PyErr_SetObject(nb::module_::import_("attnjit._errors").attr(exception_for(error.code())).ptr(), message.ptr());
  }
}

}  // namespace

void bind_errors() { nb::register_exception_translator(translate); }

}  // namespace attnjit::python
