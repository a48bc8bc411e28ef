#include "runtime/debug/options.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "support/environment.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

std::filesystem::path dump_folder_in(std::string_view value) {
  if (const std::optional<bool> on = parse_switch(value); on || value.empty()) {
    return on == true ? std::filesystem::absolute("attnjit-dump") : std::filesystem::path();
  }
  if (!value.starts_with('~')) return std::filesystem::absolute(value);
  // A shell leaves the tilde alone inside quotes, and a service file or a container has no shell.
  const std::string home = environment("HOME");
  if (home.empty() || !(value == "~" || value.starts_with("~/"))) {
    refuse("ATTNJIT_DUMP is {}, whose home folder is not known; give the whole path", quote(value));
  }
  return std::filesystem::absolute(home + std::string(value.substr(1)));
}

std::vector<CallRange> calls_in(std::string_view value) {
  if (value.empty()) return {{0, 7}};
  std::vector<CallRange> ranges;
  for (const std::string_view part : split(value, ',')) {
    const std::vector<std::string_view> ends = split(part, '-');
    const auto first = parse_number<std::int64_t>(trim(ends.front())),
               last = parse_number<std::int64_t>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *last < *first) {
      refuse("ATTNJIT_DUMP_CALLS is {}; accepted: numbers and ranges of calls, from 0, as in 5 or 0-7,320-351",
             quote(value));
    }
    ranges.push_back({*first, *last});
  }
  return ranges;
}

}  // namespace

DebugOptions DebugOptions::from_environment() {
  DebugOptions options;
  options.log_calls = lower_case(trim(environment("ATTNJIT_LOG"))) == "calls";
  options.log = options.log_calls || switch_in("ATTNJIT_LOG", "0, 1 or calls").value_or(false);
  options.check = switch_in("ATTNJIT_CHECK").value_or(false);
  options.dump_folder = dump_folder_in(trim(environment("ATTNJIT_DUMP")));
  if (!options.dump_folder.empty()) options.dumped_calls = calls_in(trim(environment("ATTNJIT_DUMP_CALLS")));
  return options;
}

bool DebugOptions::dumps(std::int64_t call) const {
  return std::ranges::any_of(dumped_calls, [&](CallRange range) { return range.first <= call && call <= range.last; });
}

void say(std::string_view message) { std::fputs(formatted("attnjit[{}]: {}\n", ::getpid(), message).c_str(), stderr); }

}  // namespace attnjit::detail
