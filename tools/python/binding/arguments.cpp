#include "arguments.h"

#include <string>

namespace attnjit::python {

void read_tensors(Views& views, const nb::dict& given, AttentionArgs& args) {
  constexpr std::string_view prefix = "tensors.";
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (name.starts_with(prefix)) {
      args.tensors.push_back({std::string(name.substr(prefix.size())), views.of(name, value, Access::read)});
    } else {
      read_field(views, name, value, args);
    }
  }
}

void read_tensors(Views& views, const nb::dict& given, MergeArgs& args) {
  const auto part = [&](const char* field) {
    const std::string name = formatted("parts.{}.{}", args.parts.size(), field);
    return views.of(name, given.get(name.c_str(), nb::none()), Access::read);
  };
  while (given.contains(formatted("parts.{}.out", args.parts.size()).c_str())) {
    args.parts.push_back({.out = part("out"), .lse = part("lse")});
  }
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (!name.starts_with("parts.")) read_field(views, name, value, args);
  }
}

void read_tensors(Views& views, const nb::dict& given, MlaExpandArgs& args) {
  constexpr std::string_view cached = "cached.";
  constexpr std::string_view fresh = "fresh.";
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (name.starts_with(cached)) {
      read_field(views, name, value, args.cached, cached);
    } else if (name.starts_with(fresh)) {
      read_field(views, name, value, args.fresh, fresh);
    } else {
      read_field(views, name, value, args);
    }
  }
}

}  // namespace attnjit::python
