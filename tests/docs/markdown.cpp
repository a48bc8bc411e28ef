#include "docs/markdown.h"

#include <algorithm>

#include "support/files.h"

namespace attnjit::test {
namespace {

constexpr std::string_view marker = "<!-- from ";

/// The length of the fence that starts a line, or 0.
std::size_t fence_of(const std::string& line) {
  return line.starts_with("```") ? std::min(line.find_first_not_of('`'), line.size()) : 0;
}

}  // namespace

std::vector<CodeBlock> code_blocks(const Lines& page) {
  std::vector<CodeBlock> blocks;
  bool after_marker = false;
  for (auto line = page.begin(); line != page.end(); ++line) {
    const int number = line - page.begin() + 1;
    if (line->starts_with(marker)) {
      blocks.push_back({.line = number, .source = line->substr(marker.size(), line->rfind(" -->") - marker.size())});
    } else if (const std::size_t fence = fence_of(*line)) {
      CodeBlock& block = after_marker ? blocks.back() : blocks.emplace_back();
      block.line = number;
      block.language = line->substr(fence);
      while (line + 1 != page.end() && fence_of(*++line) < fence) block.lines.push_back(*line);
    }
    if (!line->empty()) after_marker = line->starts_with(marker);
  }
  return blocks;
}

Lines read_lines(const std::filesystem::path& path) {
  return trimmed_lines(detail::read_file(ATTNJIT_ROOT / path, 1 << 20));
}

}  // namespace attnjit::test
