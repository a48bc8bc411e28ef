#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attnjit::detail {

std::string lower_case(std::string_view text);

/// The text without the blanks around it.
std::string_view trim(std::string_view text);

/// The parts between separators, empty ones too.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Nothing unless all of the text is a decimal number that a T can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// A user's text, fit for a message: in quotes, cut short, and with unprintable bytes escaped.
std::string quote(std::string_view text);

/// "a, b or c".
std::string alternatives(std::span<const std::string_view> words);

/// The word that `text` was probably meant to be, or nothing if none is close.
std::string_view nearest(std::string_view text, std::span<const std::string_view> words);

}  // namespace attnjit::detail
