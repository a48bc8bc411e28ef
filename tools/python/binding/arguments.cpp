#include "arguments.h"

#include <string>

namespace attnjit::python {
namespace {

double number_of(std::string_view name, nb::handle value) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  throw nb::type_error(formatted("{} is a {}; expected a number", name, nb::inst_name(value).c_str()).c_str());
}

template <class Args>
void read_with_hook_inputs(Views& views, const nb::dict& given, Args& args) {
  constexpr std::string_view tensors = "tensors.";
  constexpr std::string_view scalars = "scalars.";
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string_view>(key);
    if (name.starts_with(tensors)) {
      args.tensors.push_back({std::string(name.substr(tensors.size())), views.of(name, value, Access::read)});
    } else if (name.starts_with(scalars)) {
      args.scalars.push_back({std::string(name.substr(scalars.size())), number_of(name, value)});
    } else {
      read_field(views, name, value, args);
    }
  }
}

}  // namespace

void read_tensors(Views& views, const nb::dict& given, AttentionArgs& args) {
  read_with_hook_inputs(views, given, args);
}

void read_tensors(Views& views, const nb::dict& given, MaskArgs& args) { read_with_hook_inputs(views, given, args); }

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
