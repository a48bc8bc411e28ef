#include <fmt/format.h>

#include "attnjit/error.h"
#include "cli/commands.h"
#include "cli/input_file.h"
#include "jit/compile_log.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

std::string resource_table(const Plan& plan, const Planner& planner) {
  std::vector<CompiledKernel> compiled;
  try {
    compiled = planner.compile({&plan, 1});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::no_compiler) throw;
    return formatted("Registers and spills are not known: {}\n", error.what());
  }
  constexpr std::string_view row = "{:<20} {:>7} {:>9} {:>11} {:>11} {:>12}  {}\n";
  std::string table =
      formatted(row, "kernel", "threads", "registers", "spill bytes", "stack bytes", "shared bytes", "cache");
  std::string warnings;
  for (std::size_t i = 0; i < compiled.size(); ++i) {
    const CompiledKernel& kernel = compiled[i];
    table +=
        formatted(row, kernel.name, plan.kernels()[i].threads, kernel.registers, kernel.spill_bytes, kernel.stack_bytes,
                  plan.kernels()[i].shared_bytes, kernel.from_cache ? "hit" : "miss, compiled now");
    for (const std::string& line : detail::warnings_in(kernel.log))
      warnings += formatted("{}: {}\n", kernel.name, line);
  }
  return table + warnings;
}

}  // namespace

int print_spec(const SpecOptions& options) {
  fmt::print("{}\n", read_spec(options.file, options.spec).to_json());
  return 0;
}

int explain(const ExplainOptions& options) {
  const InputFile input(options.file, options.spec);
  if (input.bundle()) {
    if (!options.arch.empty() || !options.operation.empty() || !options.tuning.empty()) {
      detail::refuse("{} is a bundle, which is listed whole; leave out --arch, --operation and --tune", options.file);
    }
    fmt::print("{}", input.bundle()->explain());
    return 0;
  }
  const Operation operation = options.operation.empty() ? Operation::attention : parse_operation(options.operation);
  const Plan plan =
      detail::make_plan(input.spec(), operation, choose_arch(options.arch, options.file), parse_tuning(options.tuning));
  const std::string table = resource_table(plan, Planner(planner_options(options.planner)));
  fmt::print("{}\n\n{}", detail::trim(plan.explain()), table);
  return 0;
}

}  // namespace attnjit::cli
