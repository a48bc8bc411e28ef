// What the variables ATTNJIT_LOG, ATTNJIT_CHECK, ATTNJIT_DUMP and ATTNJIT_DUMP_CALLS ask for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace attnjit::detail {

struct CallRange {
  std::int64_t first = 0;
  std::int64_t last = 0;
};

struct DebugOptions {
  bool log = false;
  bool log_calls = false;
  bool check = false;
  std::filesystem::path dump_folder{};  ///< Absolute, or empty for no dumps.
  std::vector<CallRange> dumped_calls{};

  /// Refuses a value that it cannot read.
  static DebugOptions from_environment();

  /// Whether each `run` gets a number.
  bool counts_calls() const { return log_calls || !dump_folder.empty(); }
  bool dumps(std::int64_t call) const;
};

/// Writes one line to stderr, with the process's id, since several ranks may share it.
void say(std::string_view message);

}  // namespace attnjit::detail
