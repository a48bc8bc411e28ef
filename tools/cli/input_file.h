#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attnjit/bundle.h"
#include "cli/inputs.h"

namespace attnjit::cli {

/// A file named on the command line: a spec or a bundle. Its contents tell which.
class InputFile {
 public:
  InputFile(std::string path, SpecFlags flags);

  const std::optional<Bundle>& bundle() const { return bundle_; }
  Spec spec() const;

 private:
  std::string path_;
  SpecFlags flags_;
  std::optional<Spec> spec_;
  std::optional<Bundle> bundle_;
};

}  // namespace attnjit::cli
