#pragma once

#include <optional>
#include <string_view>

#include "binding.h"
#include "support/fail.h"

namespace attnjit::python {

/// A Python integer, which is refused by name if it does not fit.
template <class T = int>
T whole_number(std::string_view name, nb::handle value) {
  T number{};
  if (nb::try_cast(value, number)) return number;
  if (PyIndex_Check(value.ptr()) == 0) {
    throw nb::type_error(
        formatted("{} is of type {}; expected an integer", name, nb::inst_name(value).c_str()).c_str());
  }
  detail::refuse("{} is {:.40}; expected a number of up to {} bits", name, nb::str(value).c_str(), 8 * sizeof(T) - 1);
}

inline std::optional<int> optional_number(std::string_view name, nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(whole_number(name, value));
}

}  // namespace attnjit::python
