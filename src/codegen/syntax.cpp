#include "codegen/syntax.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace attnjit::detail {
namespace {

/// For each character, whether it is among `members`.
constexpr auto one_of(std::string_view members) {
  std::array<bool, 256> table{};
  for (const unsigned char c : members) table[c] = true;
  return table;
}

constexpr auto word_characters = one_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
constexpr auto brackets = one_of("()[]{}<>");
constexpr auto in_word = [](unsigned char c) { return word_characters[c]; };

/// Just past the next `end`, or the end of the text.
std::size_t after(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

}  // namespace

std::size_t indent_of(std::string_view line) { return line.find_first_not_of(' '); }

bool is_comment(std::string_view line) { return trim(line).starts_with("//"); }

std::string code_of(std::string_view text) {
  std::string code(text);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '/' && text[at] != '"') continue;
    const std::string_view rest = text.substr(at);
    const std::size_t end = rest.starts_with('"')    ? after(text, "\"", at + 1)
                            : rest.starts_with("//") ? after(text, "\n", at)
                            : rest.starts_with("/*") ? after(text, "*/", at + 2)
                                                     : at;
    if (end == at) continue;
    code.replace(at, end - at, end - at, ' ');
    at = end - 1;
  }
  return code;
}

std::vector<std::string_view> words_of(std::string_view code) {
  std::vector<std::string_view> words;
  words.reserve(code.size() / 4);
  for (auto at = code.begin(); (at = std::find_if(at, code.end(), in_word)) != code.end();) {
    const auto end = std::find_if_not(at, code.end(), in_word);
    words.emplace_back(at, end);
    at = end;
  }
  return words;
}

// An operator has blanks around it, and a template's bracket follows a name or the keyword.
std::string outline_of(std::string_view code) {
  std::string outline(code);
  std::string open;
  std::size_t inside = 0;  // Where the outermost bracket's content starts.
  for (std::size_t at = 0; at < code.size(); ++at) {
    const char c = code[at];
    if (!brackets[static_cast<unsigned char>(c)]) continue;
    const char before = at > 0 ? code[at - 1] : ' ';
    const bool closes_template = c == '>' && open.ends_with('<') && before != ' ' && before != '-';
    const bool opens_template = c == '<' && (in_word(before) || code.substr(0, at).ends_with("template "));
    if (!open.empty() && (c == ')' || c == ']' || c == '}' || closes_template)) {
      open.pop_back();
      if (open.empty()) std::fill(outline.begin() + inside, outline.begin() + at, ' ');
    } else if (c == '(' || c == '[' || c == '{' || opens_template) {
      if (open.empty()) inside = at + 1;
      open += c;
    }
  }
  if (!open.empty()) std::fill(outline.begin() + inside, outline.end(), ' ');
  return outline;
}

std::size_t find_spaced(std::string_view code, std::string_view text, std::size_t from) {
  for (std::size_t at = from; (at = code.find(text.substr(1), at + 1)) != std::string_view::npos;) {
    if (code[at - 1] == ' ') return at - 1;
  }
  return std::string_view::npos;
}

std::string_view after_template(std::string_view code) {
  code = trim(code);
  return code.starts_with("template <") ? trim(code.substr(after(outline_of(code), ">", 0))) : code;
}

std::string_view type_declared_by(std::string_view code) {
  code = after_template(code);
  if (!code.starts_with("struct ") && !code.starts_with("class ")) return {};
  return words_of(code.substr(0, std::min(find_spaced(code, " : "), code.find('{')))).back();
}

std::size_t end_of_statement(const Lines& lines, std::size_t first) {
  const std::size_t indent = indent_of(lines[first]);
  std::size_t end = first + (after_template(lines[first]).empty() ? 2 : 1);
  for (std::size_t i = end; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    const std::size_t own = indent_of(lines[i]);
    if (own < indent || (own == indent && lines[i][own] != '}')) break;
    end = i + 1;
  }
  return end;
}

std::size_t start_of_comment(const Lines& lines, std::size_t line) {
  while (line > 0 && is_comment(lines[line - 1])) --line;
  return line;
}

}  // namespace attnjit::detail
