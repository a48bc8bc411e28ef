#include "emulator/host_source.h"

#include <algorithm>

#include "codegen/render.h"
#include "codegen/templates.h"
#include "support/fail.h"

namespace attnjit::emulator {
namespace {

constexpr detail::Template host_files[] = {
#include "host_files.inc"
};

std::string host_file(std::string_view path) {
  for (const detail::Template& file : host_files) {
    if (file.path == path) return formatted("#line 1 \"tools/emulator/host/{}\"\n{}", path, file.text);
  }
  detail::fail(ErrorCode::unsupported, "the emulator cannot run {0}: there is no tools/emulator/host/{0}", path);
}

// Makes `const __grid_constant__ Params p` a reference, so that the emulator can call the kernel without knowing
// Params.
std::string pass_by_reference(const std::string& name, std::string source) {
  constexpr std::string_view marker = "__grid_constant__ ";
  const std::size_t parameter = source.rfind(marker);
  const std::size_t kernel = source.rfind("extern \"C\" __global__", parameter);
  if (parameter == std::string::npos || kernel == std::string::npos) {
    detail::fail(ErrorCode::unsupported, "{}.cu has no extern \"C\" __global__ kernel with a {}parameter", name,
                 marker);
  }
  const std::size_t type_begin = parameter + marker.size();
  const std::size_t type_end = source.find_last_of(" \n", source.find(')', type_begin));
  const std::string type = source.substr(type_begin, type_end - type_begin);
  source.replace(parameter, type_end - parameter, type + "&");
  source.insert(kernel,
                formatted("extern \"C\" __global__ const unsigned {} = sizeof({}); ", params_bytes_symbol, type));
  return source;
}

}  // namespace

std::string host_source(const std::string& name, std::string_view source) {
  std::string result;
  for (const char* path : {"instructions.h", "narrow_float.h", "builtins.cuh", "functions.cuh", "types.cuh"})
    result += host_file(path);
  result += formatted("#line 1 \"{}.cu\"\n", name);

  const std::string text = pass_by_reference(name, std::string(source));
  bool replaced = false;
  int number = 1;
  for (std::string_view rest = text; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(detail::part_prefix)) {
      const std::string_view title = line.substr(detail::part_prefix.size());
      replaced = title.starts_with("ptx/");
      result +=
          replaced ? host_file(title.substr(0, title.find(' '))) : formatted("#line {} \"{}.cu\"\n", number, name);
    }
    if (!replaced) result.append(line).push_back('\n');
  }
  return result;
}

std::string all_host_files() {
  std::string result;
  for (const detail::Template& file : host_files) result += host_file(file.path);
  return result;
}

}  // namespace attnjit::emulator
