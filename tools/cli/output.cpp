#include "cli/output.h"

#include <unistd.h>

#include "cli/inputs.h"
#include "support/fail.h"
#include "support/files.h"

namespace attnjit::cli {

namespace fs = std::filesystem;
using detail::refuse;

void check_is_no_input(const fs::path& path, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  for (const std::string& input : inputs) {
    if (fs::equivalent(path, input == "-" ? "/dev/stdin" : spec_file(input), ignored)) {
      refuse("-o would replace {}, which is an input; name another file", path.string());
    }
  }
}

Output::Output(std::string name, const std::vector<std::string>& inputs) : name_(std::move(name)) {
  if (name_ == "-" && ::isatty(STDOUT_FILENO) != 0) refuse("-o - would write binary data to the terminal; redirect it");
  if (name_.empty() || name_ == "-") return;
  const fs::path path = name_;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) refuse("-o is {}, which is a folder; it must name a file", name_);
  check_is_no_input(path, inputs);
  const fs::path folder = fs::weakly_canonical(fs::absolute(path), ignored).parent_path();
  if (!fs::is_other(path, ignored) && ::access(folder.c_str(), W_OK) != 0) {
    refuse("-o is {}, and its folder cannot be written: {}", name_, std::generic_category().message(errno));
  }
}

void Output::write(std::string_view bytes) const {
  if (name_ == "-") {
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);  // `main` reports a failure.
  } else {
    detail::write_output(name_, bytes);
  }
}

}  // namespace attnjit::cli
