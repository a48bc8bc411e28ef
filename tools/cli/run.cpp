#include "cli/run.h"

#include <utility>

#include "bench/attention.h"
#include "cli/output.h"
#include "emulator/emulator.h"
#include "reference/problem_file.h"
#include "reference/runner.h"
#include "runtime/cuda_device.h"
#include "spec/traits.h"
#include "support/fail.h"
#include "support/text.h"

namespace attnjit::cli {
namespace {

using detail::refuse;
using reference::CacheLayout;
using reference::Problem;

/// A prompt, a chunk of another, draft tokens, two decodes and an empty request.
constexpr std::string_view mixed_batch = "1x130x130,1x24x200,1x4x90,1x1x517,1x1x1,1x0x0";

CacheLayout parse_layout(const std::string& text) {
  const std::string name = detail::lower_case(text);
  if (name != "nhd" && name != "hnd") refuse("--layout is {}; expected nhd or hnd", detail::quote(text));
  return name == "hnd" ? CacheLayout::hnd : CacheLayout::nhd;
}

Problem make_problem(const Spec& spec, const RunOptions& options) {
  const CacheLayout layout = parse_layout(options.layout);
  if (!options.input.empty()) {
    reference::HostMemory memory;
    reference::TensorMapping tensors = reference::read_safetensors(options.input, memory);
    return reference::problem_from(spec, std::move(tensors), std::move(memory), layout);
  }
  if (!spec.tensors.empty()) {
    refuse("the spec's hooks read the tensor {}, which cannot be made up; give an input file that holds it",
           spec.tensors[0].name);
  }
  if (!spec.scalars.empty()) {
    refuse("the spec's hooks read the scalar {}, which cannot be made up; give an input file that holds it",
           spec.scalars[0].name);
  }
  const auto requests = bench::parse_requests(options.requests.empty() ? mixed_batch : options.requests);
  return reference::generate(spec, bench::lengths_of(requests), {.seed = options.seed, .cache = layout});
}

std::shared_ptr<detail::Device> open_device(const RunOptions& options, Arch arch) {
  if (options.emulate) return emulator::make_device({.arch = arch, .seed = options.seed});
  try {
    return detail::open_cuda_device();
  } catch (const Error& error) {
    detail::fail(error.code(), "{}; with --emulate, the kernels run on the CPU", error.what());
  }
}

int judge(const Problem& problem, const reference::Result& result, std::FILE* report) {
  if (detail::has_hooks(problem.spec)) {
    fmt::print(report, "not checked: score_mod and mask_mod are CUDA code, which the reference cannot run\n");
    return 0;
  }
  const reference::Tolerance tolerance = reference::row_tolerance(problem.spec);
  const reference::Expected expected = reference::attend(problem);
  const reference::Verdict verdict = reference::compare(problem, result, expected, tolerance);
  if (!verdict.ok()) {
    fmt::print(stderr, "attnjit: the result differs from the float64 reference: {}\n", verdict.fault);
    return 1;
  }
  fmt::print(report, "ok: all {} rows match the float64 reference (largest relative error {:.1e}, limit {:.1e})\n",
             expected.rows.size(), verdict.worst_row_error, *tolerance.row);
  return 0;
}

}  // namespace

int run(const RunOptions& options) {
  const Spec spec = read_spec(options.file, options.spec);
  if (options.check && detail::has_hooks(spec)) {
    refuse("--check was given, but the spec has a score_mod or mask_mod, which the reference cannot run");
  }
  if (!options.input.empty() && options.output.empty() && !options.check) {
    refuse("the input file is {}, but nothing is to be done with the result; give -o or --check", options.input);
  }
  std::vector<std::string> inputs = options.planner.bundles;
  inputs.insert(inputs.end(), {options.file, options.input});
  const Output output(options.output, inputs);
  const Plan plan =
      detail::make_plan(spec, Operation::attention, choose_arch(options.arch), parse_tuning(options.tuning));
  Problem problem = make_problem(spec, options);
  problem.capacity.prefill_keys = reference::prefill_keys(problem);

  PlannerOptions settings = planner_options(options.planner);
  settings.device = open_device(options, plan.arch());
  const reference::Result result = reference::run(settings.device, Planner(settings).load(plan), problem);

  if (options.input.empty() || options.check) {
    fmt::print(output.report(), "ran {} requests with {} query tokens on {}\n", problem.capacity.requests,
               problem.capacity.query_tokens, settings.device->info().name);
    if (const int status = judge(problem, result, output.report()); status != 0) return status;
  }
  if (!options.output.empty()) output.write(reference::to_safetensors({{"out", result.out}, {"lse", result.lse}}));
  return 0;
}

}  // namespace attnjit::cli
