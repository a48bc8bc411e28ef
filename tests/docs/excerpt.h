#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

namespace attnjit::test {

using Lines = std::vector<std::string>;

/// Without their indentation.
Lines trimmed_lines(std::string_view text);

/// Whether the lines follow each other in the text. One that is only `...`, `// ...` or `# ...` skips ahead.
testing::AssertionResult is_excerpt(const Lines& excerpt, const Lines& text);

}  // namespace attnjit::test
