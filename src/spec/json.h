// Reading JSON that people wrote. A value knows its path in the document, so that each refusal can name it.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/dtype.h"

namespace attnjit::detail {

/// A value of a document, or the absence of one. Each accessor throws `invalid_spec` if the value is of another kind.
class Json {
 public:
  enum class Dialect {
    strict,
    python,  ///< For a model's config: it may be larger, and the last of two equal keys counts.
  };

  /// Reads an object. Takes comments, a byte order mark and UTF-16. Refuses duplicate
  /// keys, and text past the limits on size and depth. `what` names the document in messages.
  static Json parse(std::string_view text, std::string_view what, Dialect dialect = Dialect::strict);

  /// Whether the key was there, even as null.
  bool present() const { return value_ != nullptr; }
  /// Whether the key was there and not null.
  explicit operator bool() const;
  /// Whether it is absent, null, or an object or list with nothing in it.
  bool empty() const;
  bool is_object() const;
  bool is_array() const;
  bool is_string() const;
  bool is_bool() const;
  bool is_number() const;
  const std::string& path() const { return path_; }

  Json operator[](std::string_view key) const;
  /// A copy of this object with one more member.
  Json with(std::string_view key, int value) const;
  std::vector<std::string> keys() const;
  /// The length of a list, or 0 if it is absent.
  std::size_t size() const;
  Json at(std::size_t index) const;
  std::vector<Json> items() const;
  /// Refuses any other key, and suggests the nearest of these.
  void allow_keys(std::span<const std::string_view> known) const;
  void allow_keys(std::initializer_list<std::string_view> known) const { allow_keys({known.begin(), known.size()}); }

  /// For int, double, bool, std::string and DType.
  template <class T>
  T as() const;
  template <class T>
  std::optional<T> maybe() const {
    return *this ? std::optional(as<T>()) : std::nullopt;
  }
  template <class T>
  T value_or(T fallback) const {
    return *this ? as<T>() : fallback;
  }
  template <class T>
  std::vector<T> list() const {
    std::vector<T> values;
    for (const Json& item : items()) values.push_back(item.as<T>());
    return values;
  }
  /// The position of this string among `names`, whatever its letter case, or `fallback` if it is absent.
  template <class Enum>
  Enum choice(std::span<const std::string_view> names, Enum fallback) const {
    return *this ? static_cast<Enum>(index_in(names)) : fallback;
  }

  /// Throws "<path> is <value>; it must be <accepted>".
  [[noreturn]] void must_be(std::string_view accepted) const;

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}
  std::size_t index_in(std::span<const std::string_view> names) const;
  /// The value as a message shows it.
  std::string describe() const;

  std::shared_ptr<const nlohmann::json> value_;  // Shares ownership of the whole document.
  std::string path_;
};

template <>
int Json::as() const;
template <>
double Json::as() const;
template <>
bool Json::as() const;
template <>
std::string Json::as() const;
template <>
DType Json::as() const;

}  // namespace attnjit::detail
