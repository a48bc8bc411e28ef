#include "jit/compile_log.h"

#include <algorithm>
#include <charconv>

#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

using LineViews = std::vector<std::string_view>;

constexpr std::size_t npos = std::string_view::npos;
constexpr int context_lines = 3;

/// The largest number that stands just before `unit` on a line of the log.
std::optional<int> largest_before(std::string_view log, std::string_view unit) {
  std::optional<int> largest;
  for (std::size_t at = log.find(unit); at != npos; at = log.find(unit, at + 1)) {
    const std::size_t begin = log.substr(0, at).find_last_not_of("0123456789") + 1;
    int value = 0;
    if (std::from_chars(log.data() + begin, log.data() + at, value).ec == std::errc{}) {
      largest = std::max(largest.value_or(0), value);
    }
  }
  return largest;
}

/// Removes a leading number from `text`. Gives 0 if there is none.
int take_number(std::string_view& text) {
  int value = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), value).ptr - text.data());
  return value;
}

struct Diagnostic {
  int line = 0;    // From 1.
  int column = 0;  // From 1, or 0 if unknown.
  std::string_view message;
};

/// NVRTC gives no column. It repeats the line, indented, with a caret below.
int caret_column(std::string_view echo, std::string_view caret, std::string_view source_line) {
  const std::size_t in_echo = echo.find(trim(source_line));
  if (in_echo == npos || trim(caret) != "^" || caret.find('^') < in_echo) return 0;
  return static_cast<int>(caret.find('^') - in_echo + source_line.find(trim(source_line))) + 1;
}

/// Reads "name.cu(12): error: ..." and "name.cu:12:5: error: ...".
std::vector<Diagnostic> errors_in(std::string_view log, std::string_view name, const LineViews& source) {
  const std::string file = formatted("{}.cu", name);
  const LineViews lines = split(log, '\n');
  std::vector<Diagnostic> errors;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::size_t at = lines[i].find(file);
    if (at == npos || at + file.size() == lines[i].size()) continue;
    std::string_view rest = lines[i].substr(at + file.size() + 1);
    Diagnostic error{.line = take_number(rest), .column = 0, .message = {}};
    if (error.line < 1 || error.line > std::ssize(source) || rest.empty()) continue;
    rest.remove_prefix(1);
    error.column = take_number(rest);
    if (!rest.starts_with(": error") || rest.find(": ", 1) == npos) continue;
    error.message = rest.substr(rest.find(": ", 1) + 2);
    for (std::size_t echo = i + 1; error.column == 0 && echo + 1 < lines.size() && !lines[echo].empty(); ++echo) {
      error.column = caret_column(lines[echo], lines[echo + 1], source[error.line - 1]);
    }
    errors.push_back(error);
  }
  return errors;
}

/// The errors that lie in one hook, each with its line and a caret. Empty if there are none.
std::string hook_report(std::string_view field, const std::vector<Diagnostic>& errors, const LineViews& source) {
  const auto marker = [&](std::string_view word) {
    return [text = formatted("// {} {}", word, field)](std::string_view line) { return trim(line) == text; };
  };
  const auto begin = std::ranges::find_if(source, marker("begin"));
  const auto end = std::find_if(source.rbegin(), source.rend(), marker("end")).base();  // One past the marker.
  if (end - begin < 3) return {};
  const LineViews hook(begin + 1, end - 1);

  std::string report;
  for (const Diagnostic& error : errors) {
    std::ptrdiff_t line = error.line - (begin - source.begin() + 1);
    std::size_t column = std::max(error.column, 1);
    if (line < 1 || line > std::ssize(hook) + 2) continue;
    if (line > std::ssize(hook)) {  // An unfinished expression is noticed at the token after it.
      line = std::ssize(hook);
      column = hook.back().size() + 1;
    }
    std::string shown(hook[line - 1]);
    std::ranges::replace(shown, '\t', ' ');
    report += formatted("\n{}:{}:{}: {}\n  {}\n  {:>{}}", field, line, column, error.message, shown, '^',
                        std::min(column, shown.size() + 1));
  }
  return report.empty() ? report : formatted("{} does not compile:{}\n", field, report);
}

}  // namespace

std::optional<Resources> resources_in(std::string_view log) {
  const std::optional<int> registers = largest_before(log, " registers");
  if (!registers) return std::nullopt;
  const auto bytes = [&](std::string_view unit) { return largest_before(log, unit).value_or(0); };
  return Resources{.registers = *registers,
                   .spill_bytes = bytes(" bytes spill stores") + bytes(" bytes spill loads"),
                   .stack_bytes = bytes(" bytes stack frame")};
}

std::vector<std::string> warnings_in(std::string_view log) {
  std::vector<std::string> warnings;
  for (const std::string_view line : split(log, '\n')) {
    const bool matters = line.find("warning") != npos || line.find("Performance") != npos || line.find("(C75") != npos;
    if (matters && !line.starts_with("Remark")) warnings.emplace_back(line);
  }
  return warnings;
}

std::string slowdown_in(std::string_view log) {
  constexpr int harmless_bytes = 128;  // A few registers, which are seldom those of the main loop.
  std::vector<std::string> causes;
  if (const int bytes = resources_in(log).value_or(Resources{}).spill_bytes; bytes > harmless_bytes) {
    causes.push_back(formatted("{} bytes of each thread spill", bytes));
  }
  if (const std::size_t at = log.find("(C751"); at != npos && log.find("serialized", at) != npos) {
    causes.push_back(formatted("ptxas serialised its wgmma instructions {}", log.substr(at, 7)));
  }
  return formatted("{}", fmt::join(causes, ", and "));
}

Error explain_failure(const Error& failure, std::string_view name, std::string_view source) {
  const LineViews lines = split(source, '\n');
  const std::vector<Diagnostic> errors = errors_in(failure.what(), name, lines);
  if (errors.empty()) return failure;

  const std::string in_hooks = hook_report("score_mod", errors, lines) + hook_report("mask_mod", errors, lines);
  if (!in_hooks.empty()) return {ErrorCode::invalid_spec, std::string(trim(in_hooks))};

  const int first = errors.front().line;
  std::string message = formatted("{}\n\nThe first error, in {}.cu:", trim(failure.what()), name);
  for (int line = std::max(first - context_lines, 1); line <= std::min<int>(first + context_lines, lines.size());
       ++line) {
    message += formatted("\n{} {:5} | {}", line == first ? '>' : ' ', line, lines[line - 1]);
  }
  return {failure.code(), message};
}

}  // namespace attnjit::detail
