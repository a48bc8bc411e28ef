#include "spec/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "spec/limits.h"
#include "spec/names.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

/// Builds a document as nlohmann's own parser does, but stops at a duplicate key and at too deep a nesting.
class DocumentBuilder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  DocumentBuilder(nlohmann::json& root, std::string_view what, Json::Dialect dialect)
      : slot_(&root), what_(what), dialect_(dialect) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(nlohmann::json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(nlohmann::json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (dialect_ == Json::Dialect::strict && open_.back()->contains(name)) {
      reject("{} has the key {} twice; give it once", what_, quote(name));
    }
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    std::string_view reason = error.what();  // "[json.exception...] parse error at ...; last read: <any bytes>"
    reason.remove_prefix(reason.find("] ") + 2);
    reason = reason.substr(0, std::min<std::size_t>(reason.find("; last read"), 200));
    const bool early_end = reason.find("unexpected '}'; expected string") != std::string_view::npos ||
                           reason.find("unexpected ']'; expected '['") != std::string_view::npos;
    reject("{} is not valid JSON: {}{}", what_, reason, early_end ? "; remove the comma before it" : "");
  }

 private:
  bool add(nlohmann::json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(nlohmann::json container) {
    if (std::ssize(open_) == limits::json_depth) reject("{} is nested more than {} deep", what_, limits::json_depth);
    add(std::move(container));
    open_.push_back(slot_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  nlohmann::json* slot_;  // Where the next value goes.
  std::vector<nlohmann::json*> open_;
  std::string_view what_;
  Json::Dialect dialect_;
};

/// Windows PowerShell redirects output as UTF-16. Nothing that we read from a document lies outside ASCII.
std::string narrow_utf16(std::string_view text) {
  const std::size_t low = text.starts_with("\xff\xfe") ? 0 : 1;
  std::string narrow;
  for (std::size_t i = 2; i + 1 < text.size(); i += 2) {
    const bool ascii = text[i + 1 - low] == 0 && static_cast<unsigned char>(text[i + low]) < 0x80;
    narrow += ascii ? std::string(1, text[i + low]) : "\xef\xbf\xbd";  // The replacement character.
  }
  return narrow;
}

/// Puts quotes around the numbers that Python writes and JSON lacks. They are then refused by name, if they are used.
std::string quote_non_finite(std::string_view text) {
  std::string quoted;
  while (!text.empty()) {
    std::size_t length = 1;
    std::string_view quotes;
    if (text.starts_with('"')) {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      ++length;
    } else if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      length = text.find("*/", 2);
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text.starts_with(word)) std::tie(length, quotes) = std::pair{word.size(), "\""};
    }
    length = std::min(length, text.size());
    quoted.append(quotes).append(text.substr(0, length)).append(quotes);
    text.remove_prefix(length);
  }
  return quoted;
}

std::string describe(const nlohmann::json* value) {
  if (value == nullptr) return "missing";
  if (value->is_object()) return "an object";
  if (value->is_array()) return "a list";
  return value->is_string() ? quote(value->get_ref<const std::string&>()) : value->dump();
}

}  // namespace

Json Json::parse(std::string_view text, std::string_view what, Dialect dialect) {
  if (text.size() > limits::spec_bytes)
    reject("{} has {} bytes; the limit is {}", what, text.size(), limits::spec_bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return parse(narrow_utf16(text), what, dialect);
  if (trim(text).empty()) reject("{} is empty; it must be a JSON object", what);
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    reject("{} is not valid JSON: byte {} is zero, so this is not UTF-8 text", what, zero);
  }
  auto root = std::make_shared<nlohmann::json>();
  DocumentBuilder builder(*root, what, dialect);
  nlohmann::json::sax_parse(quote_non_finite(text), &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  if (!root->is_object()) reject("{} is {}; it must be a JSON object", what, describe(root.get()));
  return {std::move(root), ""};
}

Json::operator bool() const { return value_ && !value_->is_null(); }
bool Json::empty() const { return !value_ || value_->empty(); }
bool Json::is_object() const { return value_ && value_->is_object(); }
bool Json::is_array() const { return value_ && value_->is_array(); }
bool Json::is_string() const { return value_ && value_->is_string(); }
bool Json::is_bool() const { return value_ && value_->is_boolean(); }

Json Json::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : formatted("{}.{}", path_, key);
  if (!*this) return {nullptr, std::move(path)};
  if (!is_object()) must_be("an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end()) return {nullptr, std::move(path)};
  return {{value_, &*found}, std::move(path)};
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
  if (!value_ || !value_->is_number()) must_be("a number");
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

void Json::must_be(std::string_view accepted) const {
  reject("{} is {}; it must be {}", path_, describe(value_.get()), accepted);
}

}  // namespace attnjit::detail
