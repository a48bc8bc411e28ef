// A model's config.json as transformers sees it: the file's keys over the defaults of its family.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "spec/json.h"

namespace attnjit::detail {

class Config {
 public:
  Config(Json file, Json defaults) : file_(std::move(file)), defaults_(std::move(defaults)) {}

  /// The same, with what `per_layer_config` says of one layer over it.
  Config of_layer(int index) const;

  /// The file's value, under this name or an older one, even if it is null. Else the family's.
  Json operator[](std::string_view key) const;
  const Json& file() const { return file_; }
  const Json& defaults() const { return defaults_; }

  /// A size, which must be there and be positive.
  int count(std::string_view key) const;
  bool flag(std::string_view key) const { return (*this)[key].value_or(false); }
  /// How many layers there are, within the limit.
  int layers() const;

 private:
  Json file_;
  Json defaults_;
  std::optional<Json> of_layer_;
};

}  // namespace attnjit::detail
