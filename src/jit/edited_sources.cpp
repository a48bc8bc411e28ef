#include "jit/edited_sources.h"

#include "codegen/render.h"
#include "jit/stopwatch.h"
#include "spec/limits.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {

std::optional<std::string> edited_source(const std::filesystem::path& folder, const Kernel& kernel,
                                         const Builder& reporter) {
  const std::filesystem::path path = folder / (kernel.name + ".cu");
  std::error_code ignored;
  if (folder.empty() || !std::filesystem::exists(path, ignored)) return std::nullopt;
  std::string text = read_file(path, limits::source_bytes);
  std::erase(text, '\r');

  const std::string_view generated = kernel.source;
  const std::string_view opening = trim(generated.substr(0, generated.find(formatted("\n{}", part_prefix))));
  if (text.find(opening) == std::string::npos) {
    reporter.report(warning(
        kernel.name,
        formatted("{} is not used: its opening comment is not that of this spec, target and version", path.string())));
    return std::nullopt;
  }
  reporter.report(warning(kernel.name, formatted("{} replaces the generated source", path.string())));
  return text;
}

}  // namespace attnjit::detail
