#include "docs/excerpt.h"

#include <algorithm>

#include "support/text.h"

namespace attnjit::test {
namespace {

bool is_skip(const std::string& line) { return line == "..." || line == "// ..." || line == "# ..."; }

}  // namespace

Lines trimmed_lines(std::string_view text) {
  Lines lines;
  for (const std::string_view line : detail::split(text, '\n')) lines.emplace_back(detail::trim(line));
  return lines;
}

testing::AssertionResult is_excerpt(const Lines& excerpt, const Lines& text) {
  auto unread = text.begin();
  auto passage = excerpt.begin();
  for (auto line = excerpt.begin(); line != excerpt.end(); ++line) {
    if (is_skip(*line)) {
      passage = line + 1;
      continue;
    }
    const auto found = std::search(unread, text.end(), passage, line + 1);
    if (found == text.end()) return testing::AssertionFailure() << "this line is not in its place: " << *line;
    const bool ends_passage = line + 1 == excerpt.end() || is_skip(line[1]);
    if (ends_passage) unread = found + (line + 1 - passage);
  }
  return testing::AssertionSuccess();
}

}  // namespace attnjit::test
