// What every function of the C interface does: it checks its pointers, and turns exceptions into a status.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "attnjit/c.h"
#include "attnjit/export.h"
#include "support/fail.h"

/// Keeps the message of the exception being handled, and gives its status. Only the emulator's library needs it
/// exported, so that its failures reach `attnjit_last_error` too.
extern "C" ATTNJIT_API attnjit_status attnjit_private_report(const char* function) noexcept;

namespace attnjit::c {

using detail::refuse;

/// Bounds the arrays that have no limit of their own, so that a wild count is refused before it is followed.
constexpr int longest_array = 1 << 20;

template <class Body>
attnjit_status guard(const char* function, const Body& body) noexcept {
  try {
    body();
    return ATTNJIT_OK;
  } catch (...) {
    return attnjit_private_report(function);
  }
}

template <class T>
T* required(std::string_view name, T* pointer) {
  if (pointer == nullptr) refuse("{} is null", name);
  return pointer;
}

/// The C++ object in a handle.
template <class Handle>
auto& held(std::string_view name, Handle* handle) {
  return required(name, handle)->value;
}

/// Gives outputs the values that they keep if the call fails.
template <class... T>
void clear(T*... outputs) {
  ((outputs != nullptr ? void(*outputs = T{}) : void()), ...);
}

/// A call whose one output is the result of `make`.
template <class T, class Make>
attnjit_status give(const char* function, std::string_view name, T* output, const Make& make) noexcept {
  clear(output);
  return guard(function, [&] {
    required(name, output);
    *output = make();
  });
}

/// For `attnjit_string_destroy`.
char* owned_copy(const std::string& text);

template <class T>
std::optional<T> unless_zero(T value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

template <class T>
int count_of(const std::vector<T>& list) {
  return static_cast<int>(list.size());
}

template <class T>
const T& element(const std::vector<T>& list, std::string_view name, int index) {
  if (index < 0 || index >= count_of(list)) refuse("{} is {}; accepted: from 0 and below {}", name, index, list.size());
  return list[index];
}

template <class T>
std::span<T> array_at(std::string_view name, T* array, int count, int most = longest_array) {
  if (count < 0 || count > most) refuse("{} has a count of {}; accepted: 0 to {}", name, count, most);
  if (count > 0 && array == nullptr) refuse("{} is null, but has a count of {}", name, count);
  return {array, static_cast<std::size_t>(count)};
}

inline std::span<const std::byte> bytes_at(std::string_view name, const void* data, std::size_t bytes) {
  if (bytes > PTRDIFF_MAX) refuse("{} has {} bytes; accepted: fewer than 2^63", name, bytes);
  if (bytes > 0 && data == nullptr) refuse("{} is null, but has {} bytes", name, bytes);
  return {static_cast<const std::byte*>(data), bytes};
}

/// Converts each element of an array. A refusal names the element.
template <class T, class Convert>
auto convert_each(std::string_view name, const T* array, int count, int most, const Convert& convert) {
  const std::span<const T> given = array_at(name, array, count, most);
  std::vector<std::invoke_result_t<Convert, const T&>> converted;
  converted.reserve(given.size());
  try {
    for (const T& each : given) converted.push_back(convert(each));
  } catch (const Error& error) {
    refuse("{}[{}]: {}", name, converted.size(), error.what());
  }
  return converted;
}

}  // namespace attnjit::c
