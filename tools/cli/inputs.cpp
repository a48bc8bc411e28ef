#include "cli/inputs.h"

#include "cli/input_file.h"
#include "reference/safetensors.h"
#include "runtime/cuda_device.h"
#include "runtime/debug/dump.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {

using detail::refuse;

Spec read_spec(const std::string& file, const SpecFlags& flags) { return InputFile(file, flags).spec(); }

std::string dumped_call(const std::string& file) {
  const std::filesystem::path call = std::filesystem::path(file) / detail::dump_call_file;
  std::error_code ignored;
  return !file.empty() && std::filesystem::exists(call, ignored) ? call.string() : "";
}

std::filesystem::path spec_file(const std::string& file) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(file, ignored)) return file;
  return std::filesystem::path(file) / (dumped_call(file).empty() ? "config.json" : detail::dump_spec_file);
}

Arch choose_arch(const std::string& name, const std::string& file) {
  if (!name.empty()) return parse_arch(name);
  if (const std::string call = dumped_call(file); !call.empty()) {
    const reference::Metadata metadata = reference::read_metadata(call);
    if (metadata.contains("arch")) return parse_arch(metadata.at("arch"));
  }
  return detail::installed_arch().value_or(Arch::sm_90a);
}

detail::Tuning parse_tuning(const std::vector<std::string>& settings) {
  detail::Tuning tuning;
  for (const std::string& setting : settings) {
    const std::vector<std::string_view> parts = detail::split(setting, '=');
    const std::optional<int> value = detail::parse_number<int>(parts.back());
    if (parts.size() != 2 || !value) {
      refuse("--tune is {}; it must be NAME=VALUE with a whole number, such as prefill.STAGES=2",
             detail::quote(setting));
    }
    if (!tuning.emplace(parts.front(), *value).second) refuse("--tune sets {} twice", detail::quote(parts.front()));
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
  options.log = [verbose = flags.verbose, logged = detail::DebugOptions::from_environment().log](const Event& event) {
    if (!logged && (verbose || event.kind == EventKind::warning)) fmt::print(stderr, "attnjit: {}\n", event.message);
  };
  return options;
}

}  // namespace attnjit::cli
