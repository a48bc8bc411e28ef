// From text to a document: what `Json::parse` takes beyond plain JSON, and what it refuses.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "spec/json.h"
#include "spec/limits.h"
#include "spec/names.h"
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

}  // namespace

Json Json::parse(std::string_view text, std::string_view what, Dialect dialect) {
  const std::size_t limit = dialect == Dialect::python ? limits::config_bytes : limits::spec_bytes;
  if (text.size() > limit) reject("{} has {} bytes; the limit is {}", what, text.size(), limit);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return parse(narrow_utf16(text), what, dialect);
  if (trim(text).empty()) reject("{} is empty; it must be a JSON object", what);
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
    reject("{} is not valid JSON: byte {} is zero, so this is not UTF-8 text", what, zero);
  }
  auto root = std::make_shared<nlohmann::json>();
  DocumentBuilder builder(*root, what, dialect);
  nlohmann::json::sax_parse(quote_non_finite(text), &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
  Json document(std::move(root), "");
  if (!document.is_object()) reject("{} is {}; it must be a JSON object", what, document.describe());
  return document;
}

}  // namespace attnjit::detail
