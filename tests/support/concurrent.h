#pragma once

#include <functional>
#include <string>

namespace attnjit::test {

/// Registers a GoogleTest test that runs beside others of its kind, one on each core: most of a kernel test's time goes
/// to compiling. Filters, shards, assertions and skips work as usual. Returns true, to initialise a static with.
bool add_concurrent_test(const std::string& suite, const std::string& name, std::function<void()> body);

}  // namespace attnjit::test
