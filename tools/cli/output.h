// What `-o` names: a file, or with "-" standard output.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace attnjit::cli {

/// Refuses a file that is one of the command's inputs, by whatever name. These are as the command line has them.
void check_is_no_input(const std::filesystem::path& path, const std::vector<std::string>& inputs);

class Output {
 public:
  /// Refuses what could not be written, before the work is done. An empty name is no output.
  Output(std::string name, const std::vector<std::string>& inputs);

  void write(std::string_view bytes) const;
  /// Where the command's report goes: stdout, unless the output does.
  std::FILE* report() const { return name_ == "-" ? stderr : stdout; }

 private:
  std::string name_;
};

}  // namespace attnjit::cli
