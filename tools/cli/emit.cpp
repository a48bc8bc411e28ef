#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/disassemble.h"
#include "cli/output.h"
#include "jit/compile_log.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

namespace fs = std::filesystem;

struct File {
  std::string name;
  std::string bytes;
};

void check_kernel_name(const Plan& plan, const std::string& wanted) {
  std::vector<std::string_view> names;
  for (const Kernel& kernel : plan.kernels()) names.push_back(kernel.name);
  if (wanted.empty() || std::ranges::count(names, wanted) > 0) return;
  detail::refuse("--kernel is {}; it must be {}", detail::quote(wanted), detail::alternatives(names));
}

std::string ptx_of(const Kernel& kernel, Arch arch) {
  try {
    return detail::Nvrtc(detail::find_nvrtc({}), std::string(name(arch))).ptx(kernel.name, kernel.source);
  } catch (const Error& error) {
    throw detail::explain_failure(error, kernel.name, kernel.source);
  }
}

std::vector<File> files_of(const Plan& plan, const EmitOptions& options) {
  std::vector<CompiledKernel> compiled;
  if (options.sass || options.cubin) compiled = Planner(planner_options(options.planner)).compile({&plan, 1});
  const bool source = !options.folder.empty() || !(options.ptx || options.sass);
  std::vector<File> files;
  for (std::size_t i = 0; i < plan.kernels().size(); ++i) {
    const Kernel& kernel = plan.kernels()[i];
    if (!options.kernel.empty() && options.kernel != kernel.name) continue;
    if (source) files.push_back({kernel.name + ".cu", kernel.source});
    if (options.ptx) files.push_back({kernel.name + ".ptx", ptx_of(kernel, plan.arch())});
    if (options.sass) files.push_back({kernel.name + ".sass", disassemble(compiled[i].cubin)});
    if (options.cubin) files.push_back({kernel.name + ".cubin", compiled[i].cubin});
  }
  return files;
}

/// Leaves all of the files, or none that is new.
void write_files(const fs::path& folder, const std::vector<File>& files) {
  std::error_code error;
  const bool created = fs::create_directories(folder, error);
  if (error) detail::fail(ErrorCode::io_failed, "cannot make the folder {}: {}", folder.string(), error.message());
  std::vector<fs::path> added;
  try {
    for (const File& file : files) {
      if (!fs::exists(fs::symlink_status(folder / file.name, error))) added.push_back(folder / file.name);
      detail::write_output(folder / file.name, file.bytes);
    }
  } catch (const Error&) {
    for (const fs::path& path : added) fs::remove(path, error);
    if (created) fs::remove(folder, error);
    throw;
  }
}

}  // namespace

int emit(const EmitOptions& given) {
  EmitOptions options = given;
  if (options.folder == "-") options.folder.clear();
  if (options.cubin && options.folder.empty()) detail::refuse("--cubin writes binary files, so it needs -o FOLDER");
  const Operation operation = options.operation.empty() ? Operation::attention : parse_operation(options.operation);
  const Plan plan = detail::make_plan(read_spec(options.file, options.spec), operation,
                                      choose_arch(options.arch, options.file), parse_tuning(options.tuning));
  check_kernel_name(plan, options.kernel);
  const std::vector<File> files = files_of(plan, options);
  if (!options.folder.empty()) {
    for (const File& file : files) check_is_no_input(fs::path(options.folder) / file.name, {options.file});
    write_files(options.folder, files);
  }
  for (const File& file : files) {
    if (!options.folder.empty()) {
      fmt::print("{}\n", (fs::path(options.folder) / file.name).string());
    } else if (files.size() > 1) {
      fmt::print("// ######## {}\n{}\n", file.name, file.bytes);
    } else {
      fmt::print("{}", file.bytes);
    }
  }
  return 0;
}

}  // namespace attnjit::cli
