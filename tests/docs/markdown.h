#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "docs/excerpt.h"

namespace attnjit::test {

struct CodeBlock {
  int line = 0;  ///< Of its opening fence, or of a marker that no block follows.
  std::string language{};
  std::string source{};  ///< The PATH of a `<!-- from PATH -->` marker before it.
  Lines lines{};
};

/// The fenced blocks of a page. A marker with no block gives one with no lines.
std::vector<CodeBlock> code_blocks(const Lines& page);

/// A file of the repository.
Lines read_lines(const std::filesystem::path& path);

}  // namespace attnjit::test
