// Every block of the pages for newcomers is a picture, a quote from a file, a command that is run here with what it
// prints, or more of what the last command printed.
#include <sys/wait.h>

#include "docs/markdown.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace attnjit::test {
namespace {

namespace fs = std::filesystem;

/// Runs commands in a folder that looks like the root of the repository, wherever the build is.
class Tutorial : public testing::Test {
 protected:
  Tutorial() {
    fs::create_directory_symlink(fs::canonical("/proc/self/exe").parent_path().parent_path(), root_ / "build");
    fs::create_directory_symlink(fs::path(ATTNJIT_ROOT) / "examples", root_ / "examples");
  }

  std::string output_of(const std::string& command, int expected_status = 0) const {
    const ScopedVariable folder("ROOT", root_.path().c_str());
    const int status = std::system(formatted("cd \"$ROOT\" && ({}) >output 2>&1 </dev/null", command).c_str());
    std::string output = detail::read_file(root_ / "output", 1 << 20);
    EXPECT_EQ(WIFEXITED(status) ? WEXITSTATUS(status) : -1, expected_status) << command << "\n" << output;
    return output;
  }

 private:
  ScratchFolder root_;
};

TEST_F(Tutorial, CommandsPrintWhatThePagesShow) {
  int commands = 0;
  for (const char* page : {"docs/tutorial.md", "docs/walkthrough.md", "CONTRIBUTING.md"}) {
    Lines output;
    for (CodeBlock& block : code_blocks(read_lines(page))) {
      if (!block.source.empty() || block.language == "text") continue;
      const testing::ScopedTrace place(page, block.line, "a block that is not from a file");
      if (block.language == "console") {
        ASSERT_TRUE(block.lines.at(0).starts_with("$ "));
        output = trimmed_lines(output_of(block.lines[0].substr(2)));
        block.lines.erase(block.lines.begin());
        ++commands;
      }
      EXPECT_TRUE(is_excerpt(block.lines, output));
    }
  }
  EXPECT_GT(commands, 0);
}

// The stand-in keeps the driver's rules for captures. It runs no kernel, which the program's own check must notice.
TEST_F(Tutorial, ProgramCapturesAGraphWhereThereIsADriver) {
  const std::string output = output_of(
      "STAND_IN_CAPABILITY=90 LD_LIBRARY_PATH=build/tests/stand-in:$LD_LIBRARY_PATH "
      "build/examples/tutorial/decode_loop",
      /*expected_status=*/1);
  EXPECT_TRUE(mentions(output, "decode, under a CUDA graph: relative error 1\n"));
}

}  // namespace
}  // namespace attnjit::test
