// What can be learnt from a compiler's log.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/error.h"

namespace attnjit::detail {

struct Resources {
  int registers = 0;
  int spill_bytes = 0;  ///< Stores and loads together.
  int stack_bytes = 0;
};

/// What ptxas reported for each thread of the kernel, or nothing if the log is another compiler's.
std::optional<Resources> resources_in(std::string_view log);

/// The lines with warnings and with remarks on lost speed, such as serialised wgmma instructions.
std::vector<std::string> warnings_in(std::string_view log);

/// What ptxas says will cost speed, which is large spills and serialised wgmma instructions, or nothing.
std::string slowdown_in(std::string_view log);

/// Makes the most of a failure to compile `<name>.cu`, whose message holds the log of NVRTC, GCC or Clang. Errors in a
/// hook give `invalid_spec`, with lines and columns of the user's text. Others keep the log, and gain the lines around
/// the first error.
Error explain_failure(const Error& failure, std::string_view name, std::string_view source);

}  // namespace attnjit::detail
