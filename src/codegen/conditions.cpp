#include "codegen/conditions.h"

#include <fmt/ranges.h>

#include <optional>
#include <vector>

#include "codegen/syntax.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

std::string text_of(bool truth) { return truth ? "true" : "false"; }
bool is_known(std::string_view value) { return value == "true" || value == "false"; }

std::optional<double> number_in(std::string_view literal) {
  if (literal.ends_with('f')) literal.remove_suffix(1);
  return parse_number<double>(literal);
}

std::optional<bool> compare(std::optional<double> a, std::string_view relation, std::optional<double> b) {
  if (!a || !b) return std::nullopt;
  if (relation == "==") return *a == *b;
  if (relation == "!=") return *a != *b;
  if (relation == "<") return *a < *b;
  if (relation == ">") return *a > *b;
  return std::nullopt;
}

}  // namespace

void Conditions::learn(std::string_view code) {
  const std::vector<std::string_view> words = words_of(code);
  if (words.size() < 2) return;
  // A parameter or a variable hides a constant of its name.
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string_view type = words[i - 1];
    if (!is_capital(words[i][0])) continue;
    if (type == "int" || type == "bool" || type == "float" || type == "class") values_.erase(std::string(words[i]));
  }
  if (const std::string_view type = type_declared_by(code); !type.empty()) {
    if (indent_of(code) == 0) type_ = values_[std::string(type)] = type;
    return;
  }

  const std::size_t equals = find_spaced(code, " = ");
  const bool is_member = words[0] == "static" && words[1] == "constexpr";
  const bool declares = is_member || words[0] == "constexpr" || words[0] == "using";
  if (!declares || equals == std::string_view::npos || !trim(code).ends_with(';')) return;
  const std::string name(words_of(code.substr(0, equals)).back());
  if (!is_capital(name[0])) return;
  const std::string_view given = code.substr(equals + 3, code.rfind(';') - equals - 3);
  const std::string value = words[0] == "using" ? std::string(value_of(given)) : simplify(given);
  if (!is_known(value) && !number_in(value) && !(words[0] == "using" && values_.contains(value))) return;
  values_[is_member ? formatted("{}::{}", type_, name) : name] = value;
}

std::string Conditions::simplify(std::string_view condition) const {
  const std::string outline = outline_of(condition);
  if (outline.find(',') != std::string::npos || find_spaced(outline, " = ") != std::string::npos)
    return std::string(condition);
  if (outline.find('?') != std::string::npos) return simplify_choice(condition, outline);
  for (const std::string_view join : {" || ", " && "}) {
    if (find_spaced(outline, join) != std::string::npos) return simplify_chain(condition, outline, join);
  }
  if (condition.starts_with('(') && outline.find(')') + 1 == outline.size()) {
    const std::string inner = simplify(condition.substr(1, condition.size() - 2));
    return is_known(inner) ? inner : formatted("({})", inner);
  }
  return simplify_term(condition);
}

std::string Conditions::simplify_choice(std::string_view choice, std::string_view outline) const {
  const std::size_t question = find_spaced(outline, " ? "), colon = find_spaced(outline, " : ");
  if (find_spaced(outline, " ? ", question + 1) < colon) return std::string(choice);
  const std::string test = simplify(choice.substr(0, question));
  const std::string yes = simplify(choice.substr(question + 3, colon - question - 3));
  const std::string no = simplify(choice.substr(colon + 3));
  return test == "true" ? yes : test == "false" ? no : formatted("{} ? {} : {}", test, yes, no);
}

// Unknown terms before a deciding one stay, since they may have effects.
std::string Conditions::simplify_chain(std::string_view condition, std::string_view outline,
                                       std::string_view join) const {
  const bool deciding = join == " || ";
  std::vector<std::string> terms;
  for (std::size_t at = 0; at < condition.size();) {
    const std::size_t end = std::min(find_spaced(outline, join, at), condition.size());
    const std::string term = simplify(condition.substr(at, end - at));
    if (term != text_of(!deciding)) terms.push_back(term);
    if (term == text_of(deciding)) break;
    at = end + join.size();
  }
  return terms.empty() ? text_of(!deciding) : formatted("{}", fmt::join(terms, join));
}

std::string Conditions::simplify_term(std::string_view term) const {
  if (is_known(value_of(term))) return std::string(value_of(term));
  const std::vector<std::string_view> parts = split(term, ' ');
  if (parts.size() == 3) {
    const auto truth = compare(number_in(value_of(parts[0])), parts[1], number_in(value_of(parts[2])));
    if (truth) return text_of(*truth);
  }
  if (term.starts_with('!') && (parts.size() != 3 || term.ends_with(')'))) {
    const std::string inner = simplify(term.substr(1));
    if (is_known(inner)) return text_of(inner == "false");
  }
  const std::vector<std::string_view> words = words_of(term);
  if (words.size() == 3 && term == formatted("SAME<{}, {}>", words[1], words[2]) && values_.contains(words[1]) &&
      values_.contains(words[2])) {
    return text_of(value_of(words[1]) == value_of(words[2]));
  }
  return std::string(term);
}

std::string_view Conditions::value_of(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? name : found->second;
}

}  // namespace attnjit::detail
