#include "codegen/layout.h"

#include "codegen/syntax.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

constexpr std::size_t width = 120;

bool opens_function(const std::string& line) {
  return line.ends_with('{') && after_template(line).starts_with("DEVICE ");
}

bool wants_gap_after(const std::string& line) {
  return !line.empty() && !line.ends_with('{') && indent_of(line) != label_indent;
}

/// Ends a block with `closing`, on the line of its opening if it is empty or a short function's.
void close_block(Lines& lines, const std::string& closing) {
  while (lines.back().empty() || lines.back() == " private:") lines.pop_back();
  if (trim(lines.back()) == "} else {") {
    lines.back() = closing;
    return;
  }
  if (lines.back().ends_with('{')) {
    lines.back() += trim(closing);
    return;
  }
  const std::string& opening = lines[lines.size() - 2];
  const std::string joined = formatted("{} {} }}", opening, trim(lines.back()));
  if (opens_function(opening) && joined.size() <= width && joined.find("//") == std::string::npos) {
    lines.pop_back();
    lines.back() = joined;
  } else {
    lines.push_back(closing);
  }
}

}  // namespace

void add_wrapped(Lines& lines, std::string_view opening, std::string_view margin,
                 const std::vector<std::string_view>& pieces) {
  lines.emplace_back(opening);
  for (const std::string_view piece : pieces) {
    if (lines.back().size() + 1 + trim(piece).size() > width) lines.emplace_back(margin);
    lines.back().append(" ").append(trim(piece));
  }
}

Lines closed_up(const Lines& code) {
  Lines lines;
  for (const std::string& line : code) {
    if (trim(line).starts_with('}')) {
      close_block(lines, line);
    } else if (!line.empty() || (!lines.empty() && wants_gap_after(lines.back()))) {
      lines.push_back(line);
    }
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace attnjit::detail
