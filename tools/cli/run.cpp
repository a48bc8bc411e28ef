#include "cli/run.h"

#include "bench/attention.h"
#include "cli/judge.h"
#include "cli/output.h"
#include "emulator/emulator.h"
#include "reference/runner.h"
#include "reference/safetensors.h"
#include "reference/spec_hooks.h"
#include "runtime/cuda_device.h"
#include "spec/traits.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

using detail::refuse;
using reference::CacheLayout;
using reference::Call;
using reference::Problem;

/// A prompt, a chunk of another, draft tokens, two decodes and an empty request.
constexpr std::string_view mixed_batch = "1x130x130,1x24x200,1x4x90,1x1x517,1x1x1,1x0x0";

CacheLayout parse_layout(const std::string& text) {
  const std::string name = detail::lower_case(text);
  if (name != "nhd" && name != "hnd") refuse("--layout is {}; expected nhd or hnd", detail::quote(text));
  return name == "hnd" ? CacheLayout::hnd : CacheLayout::nhd;
}

Problem seeded_problem(const Spec& spec, const RunOptions& options, CacheLayout layout) {
  if (!spec.tensors.empty()) {
    refuse("the spec's hooks read the tensor {}, which cannot be made up; give an input file that holds it",
           spec.tensors[0].name);
  }
  if (!spec.scalars.empty()) {
    refuse("the spec's hooks read the scalar {}, which cannot be made up; give an input file that holds it",
           spec.scalars[0].name);
  }
  const auto requests = bench::parse_requests(options.requests.empty() ? mixed_batch : options.requests);
  Problem problem = reference::generate(spec, bench::lengths_of(requests), {.seed = options.seed, .cache = layout});
  problem.capacity.prefill_keys = reference::prefill_keys(problem);
  return problem;
}

std::shared_ptr<detail::Device> open_device(const RunOptions& options, Arch arch) {
  if (options.emulate) return emulator::make_device({.arch = arch, .seed = options.seed});
  try {
    return detail::open_cuda_device();
  } catch (const Error& error) {
    detail::fail(error.code(), "{}; with --emulate, the kernels run on the CPU", error.what());
  }
}

/// A dump's folder stands for both of its files.
RunOptions with_dump_opened(RunOptions options) {
  const std::string call = dumped_call(options.file);
  if (call.empty() || !options.input.empty() || !options.requests.empty()) return options;
  options.input = call;
  options.check |= options.output.empty();
  return options;
}

int check(const Call& call, const reference::Result& result, const RunOptions& options, const PlannerOptions& settings,
          std::FILE* report) {
  const Problem& problem = call.problem;
  fmt::print(report, "ran {} requests with {} query tokens on {}\n", reference::request_slots(problem.batch),
             problem.args.out.elements() / problem.spec.heads / *problem.spec.v_head_dim, settings.device->info().name);
  reference::Hooks hooks;
  try {
    if (detail::has_hooks(problem.spec) && !settings.compile)
      detail::fail(ErrorCode::no_compiler, "--no-compile was given");
    hooks = reference::spec_hooks(problem, settings.device, settings.cache_dir);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::no_compiler) throw;
    const std::string why = formatted("the reference must compile score_mod and mask_mod, but {}", error.what());
    if (options.check) detail::fail(error.code(), "{}", why);
    fmt::print(report, "not checked: {}\n", why);
    return 0;
  }
  return judge(call, result, hooks, report);
}

}  // namespace

int run(const RunOptions& given) {
  const RunOptions options = with_dump_opened(given);
  const Spec spec = read_spec(options.file, options.spec);
  if (!options.input.empty() && options.output.empty() && !options.check) {
    refuse("the input file is {}, but nothing is to be done with the result; give -o or --check", options.input);
  }
  std::vector<std::string> inputs = options.planner.bundles;
  inputs.insert(inputs.end(), {options.file, options.input});
  const Output output(options.output, inputs);
  const Plan plan = detail::make_plan(spec, Operation::attention, choose_arch(options.arch, options.file),
                                      parse_tuning(options.tuning));
  const CacheLayout layout = parse_layout(options.layout);
  const Call call = options.input.empty() ? Call{seeded_problem(spec, options, layout)}
                                          : reference::read_call(spec, options.input, layout);

  PlannerOptions settings = planner_options(options.planner);
  settings.device = open_device(options, plan.arch());
  const reference::Result result = reference::run(settings.device, Planner(settings).load(plan), call.problem);

  if (options.input.empty() || options.check) {
    if (const int status = check(call, result, options, settings, output.report()); status != 0) return status;
  }
  if (!options.output.empty()) output.write(reference::to_safetensors({{"out", result.out}, {"lse", result.lse}}));
  return 0;
}

}  // namespace attnjit::cli
