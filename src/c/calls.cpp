#include "c/calls.h"

#include <cstring>
#include <new>

#include "attnjit/planner.h"
#include "c/enums.h"

namespace {

thread_local std::string kept_message;
thread_local const char* last_error = "";

attnjit_status report(attnjit_status status, const char* function, const char* message) noexcept {
  try {
    kept_message = std::string(function) + ": " + message;
    last_error = kept_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "the host is out of memory";
    return ATTNJIT_ERROR_OUT_OF_MEMORY;
  }
  return status;
}

}  // namespace

attnjit_status attnjit_private_report(const char* function) noexcept {
  try {
    throw;
  } catch (const attnjit::Error& error) {
    return report(attnjit::c::to_c(error.code()), function, error.what());
  } catch (const std::bad_alloc&) {
    return report(ATTNJIT_ERROR_OUT_OF_MEMORY, function, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(ATTNJIT_ERROR_INTERNAL, function, error.what());
  } catch (...) {
    return report(ATTNJIT_ERROR_INTERNAL, function, "an exception of an unknown type was thrown");
  }
}

const char* attnjit_last_error(void) { return last_error; }

const char* attnjit_version(void) { return attnjit::version().data(); }  // It views a literal.

char* attnjit::c::owned_copy(const std::string& text) {
  return static_cast<char*>(std::memcpy(new char[text.size() + 1], text.c_str(), text.size() + 1));
}

void attnjit_string_destroy(char* string) { delete[] string; }
