#include "spec/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "spec/names.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {

Json::operator bool() const { return value_ && !value_->is_null(); }
bool Json::empty() const { return !value_ || value_->empty(); }
bool Json::is_object() const { return value_ && value_->is_object(); }
bool Json::is_array() const { return value_ && value_->is_array(); }
bool Json::is_string() const { return value_ && value_->is_string(); }
bool Json::is_bool() const { return value_ && value_->is_boolean(); }
bool Json::is_number() const { return value_ && value_->is_number(); }

Json Json::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : formatted("{}.{}", path_, key);
  if (!*this) return {nullptr, std::move(path)};
  if (!is_object()) must_be("an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end()) return {nullptr, std::move(path)};
  return {{value_, &*found}, std::move(path)};
}

Json Json::with(std::string_view key, int value) const {
  auto copy = std::make_shared<nlohmann::json>(*value_);
  (*copy)[std::string(key)] = value;
  return {std::move(copy), path_};
}

std::vector<std::string> Json::keys() const {
  if (!*this) return {};
  if (!is_object()) must_be("an object");
  std::vector<std::string> names;
  for (const auto& entry : value_->items()) names.push_back(entry.key());
  return names;
}

std::size_t Json::size() const {
  if (*this && !is_array()) must_be("a list");
  return *this ? value_->size() : 0;
}

Json Json::at(std::size_t index) const {
  std::string path = formatted("{}[{}]", path_, index);
  if (index >= size()) return {nullptr, std::move(path)};
  return {{value_, &(*value_)[index]}, std::move(path)};
}

std::vector<Json> Json::items() const {
  std::vector<Json> values;
  values.reserve(size());
  for (std::size_t i = 0; i < size(); ++i) values.push_back(at(i));
  return values;
}

void Json::allow_keys(std::span<const std::string_view> known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const std::string place = path_.empty() ? "" : " in " + path_;
    const std::string_view meant = nearest(key, known);
    if (!meant.empty()) reject("unknown key {}{}; did you mean \"{}\"?", quote(key), place, meant);
    reject("unknown key {}{}; use {}", quote(key), place, alternatives(known));
  }
}

template <>
double Json::as() const {
  if (!is_number()) must_be("a number");
  return value_->get<double>();
}

template <>
int Json::as() const {
  if (!value_ || !value_->is_number() || std::trunc(as<double>()) != as<double>()) must_be("a whole number");
  if (std::abs(as<double>()) > std::numeric_limits<int>::max()) must_be("a whole number that fits in 32 bits");
  return static_cast<int>(as<double>());
}

template <>
std::string Json::as() const {
  if (!is_string()) must_be("a string");
  return value_->get<std::string>();
}

template <>
bool Json::as() const {
  if (!is_bool()) must_be("true or false");
  return value_->get<bool>();
}

template <>
DType Json::as() const {
  const auto dtype = is_string() ? find_dtype(as<std::string>()) : std::nullopt;
  if (!dtype) must_be("a dtype: " + alternatives(dtype_names));
  return *dtype;
}

std::size_t Json::index_in(std::span<const std::string_view> names) const {
  std::string word = is_string() ? lower_case(trim(as<std::string>())) : "";
  std::ranges::replace(word, '-', '_');
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) must_be(alternatives(names));
  return found - names.begin();
}

std::string Json::describe() const {
  if (!present()) return "missing";
  if (is_object()) return "an object";
  if (is_array()) return "a list";
  return is_string() ? quote(as<std::string>()) : value_->dump();
}

void Json::must_be(std::string_view accepted) const { reject("{} is {}; it must be {}", path_, describe(), accepted); }

}  // namespace attnjit::detail
