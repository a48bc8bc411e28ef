#pragma once

#include <stdexcept>
#include <string>

#include "attnjit/export.h"

namespace attnjit {

enum class ErrorCode {
  invalid_spec,      ///< A spec or model config is malformed, out of range or contradictory.
  invalid_argument,  ///< A tensor, batch, option or input file does not fit the call.
  unsupported,       ///< The request is well formed, but attnjit has no kernel for it.
  no_compiler,       ///< A kernel must be compiled, and NVRTC is missing or switched off.
  no_device,         ///< There is no driver, no GPU, or no CUDA context.
  compile_failed,    ///< The compiler rejected a kernel. The message carries its log.
  device_failed,     ///< A driver call or a kernel failed.
  io_failed,         ///< A file could not be written.
  out_of_pages,      ///< A PagedCache has too few free pages or request slots.
};

/// The one exception that attnjit throws. The message names the field, the value found and what is accepted.
class ATTNJIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace attnjit
