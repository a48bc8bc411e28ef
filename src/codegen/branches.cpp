#include "codegen/branches.h"

#include <algorithm>
#include <optional>

#include "codegen/conditions.h"
#include "codegen/syntax.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

/// Where a condition stands in its line.
struct Test {
  std::size_t begin, end;
};

std::optional<Test> test_in(std::string_view code) {
  if (!trim(code).starts_with("if (") && !trim(code).starts_with("if constexpr (")) return std::nullopt;
  const std::size_t end = outline_of(code).find(')');
  return end == std::string::npos ? std::nullopt : std::optional(Test{code.find('(') + 1, end});
}

/// Whether a statement is the whole body of a loop or branch with no braces, and so cannot be taken out.
bool is_bare_body(const Lines& lines, std::size_t line) {
  const std::size_t first = start_of_comment(lines, line);
  const std::string before = first > 0 ? code_of(lines[first - 1]) : "";
  return trim(before).ends_with(')') || trim(before).ends_with("else");
}

Lines outdented(const Lines& lines, std::size_t first, std::size_t end) {
  Lines result;
  for (std::size_t i = first; i < end; ++i) result.push_back(lines[i].empty() ? "" : lines[i].substr(2));
  return result;
}

/// The lines that run, of the `if` statement from `first` to `end - 1`.
Lines branch_taken(const Lines& lines, std::size_t first, std::size_t end, const Test& test, bool holds) {
  const std::size_t indent = indent_of(lines[first]);
  const std::string rest(trim(code_of(lines[first]).substr(test.end + 1)));
  if (rest != "{") {
    if (!holds) return {};
    Lines body = outdented(lines, first + 1, end);
    if (!rest.empty()) body.insert(body.begin(), std::string(indent, ' ') + lines[first].substr(test.end + 2));
    return body;
  }
  std::size_t closing = first + 1;
  while (indent_of(lines[closing]) != indent) ++closing;
  if (holds) return outdented(lines, first + 1, closing);
  if (!trim(lines[closing]).starts_with("} else if")) return outdented(lines, closing + 1, end - 1);
  Lines chain(lines.begin() + closing, lines.begin() + end);
  chain[0].erase(indent, std::string_view("} else ").size());
  return chain;
}

bool returns(const Lines& body, std::size_t indent) {
  return std::ranges::any_of(body, [&](const std::string& line) {
    return indent_of(line) == indent && (trim(line).starts_with("return ") || trim(line).starts_with("return;"));
  });
}

/// Simplifies what a statement of one line assigns or returns.
void simplify_value(std::string& line, const Conditions& conditions) {
  if (line.find('=') == std::string::npos && line.find("return") == std::string::npos) return;
  const std::string outline = outline_of(code_of(line));
  if (!trim(outline).ends_with(';')) return;
  for (const std::string_view lead : {" return ", " = "}) {
    if (find_spaced(outline, lead) == std::string::npos) continue;
    const std::size_t begin = find_spaced(outline, lead) + lead.size(), size = outline.rfind(';') - begin;
    line.replace(begin, size, conditions.simplify(line.substr(begin, size)));
    return;
  }
}

void drop_from(Lines& lines, Conditions& conditions) {
  for (std::size_t i = 0; i < lines.size();) {
    const std::string code = code_of(lines[i]);
    if (std::ranges::none_of(code, [](char c) { return is_capital(c); })) {
      ++i;
      continue;
    }
    const std::optional<Test> test = test_in(code);
    if (!test || is_bare_body(lines, i)) {
      conditions.learn(code);
      simplify_value(lines[i++], conditions);
      continue;
    }
    const std::string condition = conditions.simplify(lines[i].substr(test->begin, test->end - test->begin));
    if (condition != "true" && condition != "false") {
      lines[i++].replace(test->begin, test->end - test->begin, condition);
      continue;
    }
    const std::size_t indent = indent_of(lines[i]);
    std::size_t end = end_of_statement(lines, i);
    const Lines body = branch_taken(lines, i, end, *test, condition == "true");
    while (returns(body, indent) && indent_of(lines[end]) >= indent) ++end;
    if (body.empty()) i = start_of_comment(lines, i);
    lines.insert(lines.erase(lines.begin() + i, lines.begin() + end), body.begin(), body.end());
  }
}

}  // namespace

void drop_dead_branches(std::vector<Part>& parts, const Recipe& recipe) {
  Conditions conditions;
  for (const Constant& choice : recipe.choices) conditions.learn(choice.declaration());
  for (Part& part : parts) {
    if (!part.verbatim) drop_from(part.code, conditions);
  }
}

}  // namespace attnjit::detail
