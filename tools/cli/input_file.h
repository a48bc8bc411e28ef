#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attnjit/bundle.h"
#include "attnjit/model.h"
#include "cli/inputs.h"

namespace attnjit::cli {

/// A file named on the command line: a spec, a model's config, a dump or a bundle. Its contents tell which.
class InputFile {
 public:
  /// Refuses flags that mean nothing for this kind of file, and prints a model's notes to stderr.
  InputFile(const std::string& path, SpecFlags flags);

  const std::optional<Bundle>& bundle() const { return bundle_; }
  /// For a model, that of the layer in the flags, or else of the first layer with attention.
  Spec spec() const;
  /// A spec's attention, or all that a model can need.
  std::vector<ModelPart> parts() const;

 private:
  void read_json(const std::string& text);

  std::string name_;
  SpecFlags flags_;
  std::optional<Spec> spec_;
  std::optional<Model> model_;
  std::optional<Bundle> bundle_;
};

}  // namespace attnjit::cli
