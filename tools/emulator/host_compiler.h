#pragma once

#include <memory>

#include "jit/compiler.h"

namespace attnjit::emulator {

/// Builds kernels as shared objects with the program that `ATTNJIT_EMULATOR_CXX` names, by default `c++`.
/// With `ATTNJIT_EMULATOR_DEBUG=1` they are built for a debugger.
std::shared_ptr<const detail::Compiler> make_host_compiler();

}  // namespace attnjit::emulator
