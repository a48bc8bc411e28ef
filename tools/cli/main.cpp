// The command line's grammar and exit status. This is the only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <iostream>

#include "attnjit/error.h"
#include "cli/bench.h"
#include "cli/commands.h"
#include "cli/run.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

constexpr int failed = 1;
constexpr int bad_input = 2;

constexpr const char* file_help =
    "A spec, a Hugging Face config.json or its folder, a dumped call's folder, or - for standard input";
constexpr const char* arch_help =
    "sm_80, sm_86, sm_87, sm_89, sm_90a, sm_100, sm_110 or sm_120 (default: this GPU's, else sm_90a)";
constexpr const char* or_a_dumps = "; a dump has its own";
constexpr const char* requests_help = "COUNTxQ_LENxKV_LEN[xSHARED], or several with commas, as in 1x512x512,32x1x4096";
constexpr const char* operation_help =
    "attention (default), merge, append, mla_append, mla_gather, mla_expand, check or select";
constexpr const char* environment_help =
    "For a wrong result, in any program that uses attnjit:\n"
    "  ATTNJIT_LOG=1               Log each spec and compile; with `calls`, each call too\n"
    "  ATTNJIT_CHECK=1             Check each batch before it is used\n"
    "  ATTNJIT_DUMP=FOLDER         Save calls that `attnjit run` replays\n"
    "  ATTNJIT_DUMP_CALLS=5,64-95  Which calls to save (default: 0-7)";

/// An empty value would be taken for a flag that was left out.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::string& value, const std::string& help) {
  return command.add_option(name, value, help)->check([](const std::string& text) {
    return std::string(text.empty() ? "the value is empty" : "");
  });
}

/// A flag that may be repeated, and that never swallows the file after it.
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<std::string>& values,
                      const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

/// CLI11 would read "010" as octal.
void add_number(CLI::App& command, const std::string& name, std::optional<int>& value, const std::string& help) {
  const auto store = [&value, name](const std::string& text) {
    value = detail::parse_number<int>(text);
    if (!value) throw CLI::ValidationError(name, "\"" + text + "\" is not a whole number");
  };
  command.add_option_function<std::string>(name, store, help)->type_name("N");
}

void add_spec_flags(CLI::App& command, SpecFlags& flags) {
  add_number(command, "--layer", flags.layer, "The model's layer, from 0");
  command.add_flag("--absorbed", flags.absorbed, "An MLA model's decode form");
  add_number(command, "--tp", flags.tensor_parallel, "Divide the heads among this many GPUs");
  add_number(command, "--page-size", flags.page_size, "Tokens in a page of the cache; 0 is contiguous");
  add_text(command, "--dtype", flags.dtype, "The type of the queries");
  add_text(command, "--kv-dtype", flags.kv_dtype, "The type of the cache");
  add_number(command, "--max-positions", flags.max_positions,
             "The longest context served, for dynamic and longrope RoPE");
}

void add_planner_flags(CLI::App& command, PlannerFlags& flags) {
  add_text(command, "--cache-dir", flags.cache_dir,
           "The kernel cache (default: ATTNJIT_CACHE_DIR, else ~/.cache/attnjit)");
  command.add_option("-j,--jobs", flags.jobs, "Kernels compiled at once (default: one for each core)")
      ->check(CLI::Range(1, 1024));
  command.add_flag("-v,--verbose", flags.verbose, "Report each compile, hit and miss");
}

void add_source_flag(CLI::App& command, PlannerFlags& flags) {
  add_text(command, "--source-dir", flags.source_dir, "Use the edited files that `emit -o` wrote to this folder");
}

CLI::Option* add_tuning(CLI::App& command, std::vector<std::string>& tuning) {
  return add_list(command, "--tune", tuning, "Replace a choice of the planner, as in prefill.STAGES=2")
      ->type_name("NAME=VALUE");
}

/// Holds each command's options while they are parsed, and the command that was chosen.
class Grammar {
 public:
  explicit Grammar(CLI::App& app) : app_(app) {
    add_spec();
    add_explain();
    add_emit();
    add_compile();
    add_run();
    add_bench();
    add_cache();
  }

  int execute() const { return chosen_(); }

 private:
  template <class Options>
  std::pair<CLI::App&, Options&> command(CLI::App& parent, const std::string& name, const std::string& help,
                                         int (*function)(const Options&)) {
    const auto options = std::make_shared<Options>();
    CLI::App& added = *parent.add_subcommand(name, help);
    added.callback([this, options, function] { chosen_ = [options, function] { return function(*options); }; });
    return {added, *options};
  }

  void add_spec() {
    auto [app, options] = command(app_, "spec", "Print a spec with every default filled in", print_spec);
    add_text(app, "FILE", options.file, file_help)->required();
    add_spec_flags(app, options.spec);
  }

  void add_explain() {
    auto [app, options] =
        command(app_, "explain", "Say what is computed, and by which kernels; or list a bundle", explain);
    add_text(app, "FILE", options.file, std::string(file_help) + "; or a bundle")->required();
    add_text(app, "--arch", options.arch, std::string(arch_help) + or_a_dumps);
    add_text(app, "--operation", options.operation, operation_help);
    add_tuning(app, options.tuning);
    add_spec_flags(app, options.spec);
    add_planner_flags(app, options.planner);
    add_source_flag(app, options.planner);
  }

  void add_emit() {
    auto [app, options] = command(app_, "emit", "Write the generated source, one file for each kernel", emit);
    add_text(app, "FILE", options.file, file_help)->required();
    add_text(app, "-o,--output", options.folder, "The folder to write to (default: print to stdout)");
    add_text(app, "--kernel", options.kernel, "Only the kernel of this name");
    app.add_flag("--ptx", options.ptx, "PTX too; on stdout, instead of the source");
    app.add_flag("--sass", options.sass, "SASS too; on stdout, instead of the source (needs nvdisasm)");
    app.add_flag("--cubin", options.cubin, "The cubin too");
    add_text(app, "--arch", options.arch, std::string(arch_help) + or_a_dumps);
    add_text(app, "--operation", options.operation, operation_help);
    add_tuning(app, options.tuning);
    add_spec_flags(app, options.spec);
    add_planner_flags(app, options.planner);
  }

  void add_compile() {
    auto [app, options] = command(app_, "compile", "Compile into the cache, or into a bundle", compile);
    app.add_option("FILE", options.files, "Specs, config.json files or their folders, and bundles to build again")
        ->required();
    CLI::Option* output = add_text(app, "-o,--output", options.bundle, "The bundle to write, or - for stdout");
    app.add_flag("--line-info", options.line_info, "Keep line info in the bundle, for profilers")->needs(output);
    add_list(app, "--arch", options.archs, std::string(arch_help) + "; several with commas")->delimiter(',');
    add_list(app, "--operation", options.operations,
             "Operations, with commas (default: attention for a spec, and all that a model needs)")
        ->delimiter(',');
    add_tuning(app, options.tuning);
    add_spec_flags(app, options.spec);
    add_planner_flags(app, options.planner);
    add_source_flag(app, options.planner);
  }

  void add_run() {
    auto [app, options] =
        command(app_, "run", "Run attention on a seeded batch, a dump or a tensor file, and check it", run);
    add_text(app, "FILE", options.file, file_help)->required();
    CLI::Option* input = add_text(app, "INPUT", options.input, "A safetensors file with q, k, v and the batch");
    add_text(app, "-o,--output", options.output, "The safetensors file to write, with out and lse, or - for stdout");
    add_text(app, "--layout", options.layout, "Of k and v: nhd (default) or hnd");
    app.add_flag("--check", options.check,
                 "Compare with the float64 reference, as is always done for a seeded batch, and for a dump with no -o");
    add_text(app, "--requests", options.requests, std::string("The seeded batch: ") + requests_help)->excludes(input);
    app.add_option("--seed", options.seed, "Of the seeded batch, and of the emulator's order of threads");
    add_text(app, "--arch", options.arch, std::string(arch_help) + or_a_dumps);
    CLI::Option* emulate = app.add_flag("--emulate", options.emulate, "Run the kernels on the CPU");
    add_list(app, "--bundle", options.planner.bundles, "Look for the kernels in this bundle first")->excludes(emulate);
    app.add_flag("--no-compile", options.planner.no_compile, "Fail if a kernel is in no bundle and not in the cache");
    add_tuning(app, options.tuning)->excludes("--bundle");
    add_spec_flags(app, options.spec);
    add_planner_flags(app, options.planner);
    add_source_flag(app, options.planner);
  }

  void add_bench() {
    auto [app, options] = command(app_, "bench", "Time workloads on the GPU, and check their results", run_bench);
    CLI::Option* pattern = app.add_option("REGEX", options.pattern, "Only the workloads whose names it matches");
    CLI::Option* spec = add_text(app, "--spec", options.file, "Time this spec instead")->excludes(pattern);
    spec->needs(add_text(app, "--requests", options.requests, std::string("Its batch: ") + requests_help)->needs(spec));
    add_text(app, "--arch", options.arch, arch_help);
    add_list(app, "--tune", options.tunings, "One more candidate, as in prefill.STAGES=2,decode.STAGES=4")
        ->type_name("NAME=VALUE,...");
    app.add_option("--rounds", options.rounds, "Replays of each graph (default: 7)")->check(CLI::Range(1, 1000));
    app.add_flag("--json", options.json, "JSON on stdout, and the table on stderr");
    app.add_flag("--list", options.list, "Only list the workloads, which needs no GPU");
    add_planner_flags(app, options.planner);
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "Look after the kernel cache")->require_subcommand(1);
    const auto add = [&](CacheAction action, const std::string& name, const std::string& help) {
      auto [app, options] = command(cache, name, help, tend_cache);
      options.action = action;
      add_text(app, "--cache-dir", options.cache_dir, "The cache (default: ATTNJIT_CACHE_DIR, else ~/.cache/attnjit)");
      if (action != CacheAction::prune) return;
      add_text(app, "--max-size", options.max_size, "Such as 200M (default: ATTNJIT_CACHE_SIZE, else 1G)");
    };
    add(CacheAction::list, "list", "List the entries, most recently used first");
    add(CacheAction::verify, "verify", "Check every entry, and exit with 1 if one is bad");
    add(CacheAction::prune, "prune", "Remove bad entries, and the oldest beyond the size limit");
    add(CacheAction::clear, "clear", "Remove every entry");
  }

  CLI::App& app_;
  std::function<int()> chosen_;
};

int status_for(ErrorCode code) {
  const bool input =
      code == ErrorCode::invalid_spec || code == ErrorCode::invalid_argument || code == ErrorCode::unsupported;
  return input ? bad_input : failed;
}

int parse_and_execute(int argc, char** argv) {
  CLI::App app("Generates, compiles and runs attention kernels for exactly one layer.", "attnjit");
  app.set_version_flag("--version", "attnjit " + std::string(version()));
  app.require_subcommand(0, 1);
  Grammar grammar(app);
  app.footer(environment_help);  // After the commands, which would inherit it.
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_input;
  }
  if (!app.get_subcommands().empty()) return grammar.execute();
  std::cerr << app.help();
  return bad_input;
}

int complain(int status, const char* message) {
  std::fprintf(stderr, "attnjit: %s\n", message);
  return status;
}

}  // namespace
}  // namespace attnjit::cli

int main(int argc, char** argv) {
  using namespace attnjit::cli;
  try {
    const int status = parse_and_execute(argc, argv);
    return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? status : complain(failed, "cannot write to stdout");
  } catch (const attnjit::Error& error) {
    return complain(status_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return complain(failed, "the host has run out of memory; use fewer or shorter requests, or a lower --jobs");
  } catch (const std::exception& error) {
    return complain(failed, error.what());
  }
}
