#pragma once

#include <cstdio>

#include "reference/call_file.h"

namespace attnjit::cli {

/// Compares a result with the reference, and likewise the one that a dump holds. Says what is wrong on stderr, and what
/// is right in the report. Returns the exit status.
int judge(const reference::Call& call, const reference::Result& result, const reference::Hooks& hooks,
          std::FILE* report);

}  // namespace attnjit::cli
