#pragma once

#include <string>

namespace attnjit::detail {

struct Binary {
  std::string code;  ///< A cubin, or whatever the device that goes with the compiler loads.
  std::string log;
};

/// Turns one rendered source into code for one target. Safe to call from several threads.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Everything besides the source that decides the result: version, options and target. Part of the cache key.
  virtual std::string identity() const = 0;
  /// `name` is the kernel's entry point. Diagnostics and line info call the source `<name>.cu`.
  virtual Binary compile(const std::string& name, const std::string& source) const = 0;
};

}  // namespace attnjit::detail
