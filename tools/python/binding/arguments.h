// Python's tensors, by the names of their fields, as the library's argument structs.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/tensor_fields.h"
#include "support/formatted.h"
#include "support/text.h"
#include "views.h"

namespace attnjit::python {

/// Sets the field that `name` has after `prefix`, and refuses a name that is no field's.
template <class Args>
void read_field(Views& views, std::string_view name, nb::handle value, Args& args, std::string_view prefix = {}) {
  const std::string_view wanted = name.substr(prefix.size());
  for (const auto& field : detail::tensor_fields<Args>) {
    if (field.name != wanted) continue;
    field.of(args) = views.of(name, value, field.access);
    return;
  }
  std::vector<std::string_view> names;
  names.reserve(detail::tensor_fields<Args>.size());
  for (const auto& field : detail::tensor_fields<Args>) names.push_back(field.name);
  throw nb::type_error(
      formatted("unexpected tensor {}; expected {}", detail::quote(name), detail::alternatives(names)).c_str());
}

template <class Args>
void read_tensors(Views& views, const nb::dict& given, Args& args) {
  for (const auto& [key, value] : given) read_field(views, nb::cast<std::string_view>(key), value, args);
}

// These have members that hold tensors themselves, with flat names such as "tensors.bias", "parts.0.lse" and
// "cached.v".
void read_tensors(Views& views, const nb::dict& given, AttentionArgs& args);
void read_tensors(Views& views, const nb::dict& given, MaskArgs& args);
void read_tensors(Views& views, const nb::dict& given, MergeArgs& args);
void read_tensors(Views& views, const nb::dict& given, MlaExpandArgs& args);

}  // namespace attnjit::python
