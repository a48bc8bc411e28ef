// A code block after `<!-- from PATH -->` says what that file says.
#include "docs/markdown.h"

namespace attnjit::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> pages() {
  std::vector<fs::path> found;
  for (const fs::path& folder : {fs::path(ATTNJIT_ROOT), fs::path(ATTNJIT_ROOT) / "docs"}) {
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
      if (file.path().extension() == ".md") found.push_back(file);
    }
  }
  return found;
}

TEST(Quotes, AreInTheFilesThatTheyName) {
  int quotes = 0;
  for (const fs::path& page : pages()) {
    for (const CodeBlock& block : code_blocks(read_lines(page))) {
      if (block.source.empty()) continue;
      const testing::ScopedTrace place(page.c_str(), block.line, "a quote from " + block.source);
      EXPECT_FALSE(block.lines.empty()) << "no code follows the marker";
      EXPECT_NO_THROW(EXPECT_TRUE(is_excerpt(block.lines, read_lines(block.source))));
      ++quotes;
    }
  }
  EXPECT_GT(quotes, 0);
}

TEST(Quotes, KeepWholeLinesInOrderUnlessTheySkip) {
  const Lines file = trimmed_lines("one\n  two\none\nthree\nfour");
  for (const char* quote : {"two", "one\n    three", "one\n...\nfour", "// ...\ntwo\n# ...\none\nthree\n..."}) {
    EXPECT_TRUE(is_excerpt(trimmed_lines(quote), file)) << quote;
  }
  for (const char* quote : {"tw", "one\nfour", "one\n\ntwo", "four\n...\none", "two\n...\ntwo", "four\nfive"}) {
    EXPECT_FALSE(is_excerpt(trimmed_lines(quote), file)) << quote;
  }
}

TEST(Quotes, BelongToTheMarkerJustBeforeThem) {
  const std::vector<CodeBlock> blocks = code_blocks(trimmed_lines(R"(<!-- from a.cpp -->

```cpp
int a;
```
<!-- from stray.cpp -->
Text.
````md
<!-- from shown.cpp -->
```
````)"));
  ASSERT_EQ(blocks.size(), 3U);
  EXPECT_EQ(blocks[0].source, "a.cpp");
  EXPECT_EQ(blocks[0].lines, Lines{"int a;"});
  EXPECT_EQ(blocks[1].source, "stray.cpp");
  EXPECT_EQ(blocks[1].lines, Lines{});
  EXPECT_EQ(blocks[2].source, "");
  EXPECT_EQ(blocks[2].lines, (Lines{"<!-- from shown.cpp -->", "```"}));
}

}  // namespace
}  // namespace attnjit::test
