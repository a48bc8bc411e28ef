#include "cli/inputs.h"

#include <charconv>

#include "cli/input_file.h"
#include "runtime/cuda_device.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {

using detail::refuse;

Spec read_spec(const std::string& file, const SpecFlags& flags) { return InputFile(file, flags).spec(); }

Arch choose_arch(const std::string& name) {
  return name.empty() ? detail::installed_arch().value_or(Arch::sm_90a) : parse_arch(name);
}

detail::Tuning parse_tuning(const std::vector<std::string>& settings) {
  detail::Tuning tuning;
  for (const std::string& setting : settings) {
    const std::vector<std::string_view> parts = detail::split(setting, '=');
    const std::string_view digits = parts.back();
    int value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (parts.size() != 2 || error != std::errc{} || end != digits.data() + digits.size()) {
      refuse("--tune is {}; it must be NAME=VALUE with a whole number, such as prefill.STAGES=2",
             detail::quote(setting));
    }
    if (!tuning.emplace(parts.front(), value).second) refuse("--tune sets {} twice", detail::quote(parts.front()));
  }
  return tuning;
}

PlannerOptions planner_options(const PlannerFlags& flags) {
  PlannerOptions options;
  if (!flags.cache_dir.empty()) options.cache_dir = flags.cache_dir;
  for (const std::string& path : flags.bundles) options.bundles.push_back(Bundle::open(path));
  options.compile = !flags.no_compile;
  options.compile_threads = flags.jobs;
  options.source_dir = flags.source_dir;
  options.log = [verbose = flags.verbose](const Event& event) {
    if (verbose || event.kind == EventKind::warning) fmt::print(stderr, "attnjit: {}\n", event.message);
  };
  return options;
}

}  // namespace attnjit::cli
