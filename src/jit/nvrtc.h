#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "jit/compiler.h"

namespace attnjit::detail {

/// Compiles to cubins. The library, of 100 MB, is loaded at the first compile, so a cache hit never pays for it.
class Nvrtc final : public Compiler {
 public:
  /// `target` is a real architecture, such as "sm_90a". Line info names the source `/attnjit/<kernel>.cu`.
  Nvrtc(const std::filesystem::path& library, std::string target, bool line_info = true);

  std::string identity() const override { return identity_; }
  /// The first line of the log is the version, such as "NVRTC 13.0".
  Binary compile(const std::string& name, const std::string& source) const override;
  std::string ptx(const std::string& name, const std::string& source) const;

 private:
  enum class Output { cubin, ptx };
  Binary translate(const std::string& name, const std::string& source, Output output) const;

  std::filesystem::path library_;
  std::string target_;
  std::vector<std::string> options_;
  std::string identity_;
};

}  // namespace attnjit::detail
