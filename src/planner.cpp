#include "attnjit/planner.h"

#include <algorithm>

#include "jit/builder.h"
#include "jit/bundle_format.h"
#include "jit/compile_log.h"
#include "jit/edited_sources.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "jit/stopwatch.h"
#include "jit/target.h"
#include "plan/make_plan.h"
#include "plan/target.h"
#include "runtime/cuda_device.h"
#include "runtime/driver.h"
#include "runtime/program.h"
#include "spec/used_keys.h"
#include "support/digest.h"
#include "support/fail.h"
#include "support/files.h"
#include "support/text.h"

namespace attnjit {

using namespace detail;

namespace {

std::optional<bool> switch_in(const char* variable) {
  const std::string value = lower_case(trim(environment(variable)));
  if (value.empty()) return std::nullopt;
  if (value == "0" || value == "false" || value == "off") return false;
  if (value == "1" || value == "true" || value == "on") return true;
  refuse("{} is {}; accepted: 0 or 1", variable, quote(value));
}

PlannerOptions checked(PlannerOptions options) {
  if (options.compile_threads < 0)
    refuse("compile_threads is {}; it must be positive, or 0 for one for each core", options.compile_threads);
  if (options.source_dir.empty()) options.source_dir = environment("ATTNJIT_SOURCE_DIR");
  std::error_code ignored;
  if (!options.source_dir.empty() && !std::filesystem::is_directory(options.source_dir, ignored)) {
    refuse("the source folder {} does not exist; `attnjit emit SPEC -o FOLDER` makes one", options.source_dir.string());
  }
  if (!options.dependent_launch) options.dependent_launch = switch_in("ATTNJIT_DEPENDENT_LAUNCH").value_or(true);
  return options;
}

/// Kernels hold the scale in fp32, so `1 / sqrt(d)` and `pow(d, -0.5)` are one scale, though the doubles may differ.
std::string computed_by(Spec spec, Operation operation) {
  spec.scale = static_cast<float>(*spec.scale);
  return used_keys(spec, name(operation));
}

/// A test of whether a bundle's entry computes what the plan does.
auto computes_as(const Plan& plan) {
  const Operation operation = plan.operation();
  return [operation, wanted = computed_by(plan.spec(), operation)](const BundleEntry& entry) {
    return entry.item.operation == operation && computed_by(entry.item.spec, operation) == wanted;
  };
}

int capability_of(Arch arch) { return target_of(arch).capability; }

/// Whether bundled kernels suit the plan's target and the GPU. Those for an older model of the same generation do.
bool suits(const BundleEntry& entry, const Plan& plan, const DeviceInfo& gpu) {
  const auto fits = [&](const BundledKernel& kernel) {
    return kernel.record.shared_bytes <= gpu.shared_bytes_per_block;
  };
  return capability_of(entry.item.arch) <= capability_of(plan.arch()) && cubin_runs_on(entry.item.arch, gpu) &&
         std::ranges::all_of(entry.kernels, fits);
}

bool holds(const Bundle& bundle, const Plan& plan) {
  return std::ranges::any_of(bundle.data().entries, computes_as(plan));
}

}  // namespace

struct Planner::State {
  explicit State(PlannerOptions given)
      : options(checked(std::move(given))),
        builder(DiskCache(options.cache_dir, options.cache_bytes), options.log, options.compile_threads) {}

  std::optional<Arch> known_arch() const {
    if (options.arch) return options.arch;
    return options.device ? arch_for(options.device->info()) : current_arch();
  }

  /// The plan, or if its target was a wrong guess, one for this GPU.
  Plan for_gpu(const Plan& plan, const DeviceInfo& gpu) const {
    const Arch best = options.arch.value_or(arch_for(gpu).value_or(plan.arch()));
    return plan.data().arch_is_a_guess && best != plan.arch() ? make_plan(plan.spec(), plan.operation(), best) : plan;
  }

  /// One job for each kernel, still without its compiler. `edited` tells whether a file replaces any source.
  std::vector<Job> jobs_for(const Plan& plan, bool* edited = nullptr) const {
    std::vector<Job> jobs;
    for (const Kernel& kernel : plan.kernels()) {
      const std::optional<std::string> text = edited_source(options.source_dir, kernel, builder);
      if (text && edited != nullptr) *edited = true;
      jobs.push_back({nullptr, kernel.name, text.value_or(kernel.source)});
    }
    return jobs;
  }

  std::vector<Built> build(std::span<const Job> jobs) const {
    std::vector<Built> results = options.compile ? builder.build(jobs) : find_cached(jobs);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      if (const std::string why = slowdown_in(results[i].binary.log); !why.empty()) {
        builder.report(warning(jobs[i].name, formatted("it is right but slow: {}", why)));
      }
    }
    return results;
  }

  std::vector<Built> find_cached(std::span<const Job> jobs) const {
    std::vector<Built> results;
    for (const Job& job : jobs) {
      std::optional<Binary> binary = builder.cached(job);
      if (!binary) fail(ErrorCode::no_compiler, "{} is not in the cache, and compiling is switched off", job.name);
      results.push_back({.binary = std::move(*binary)});
    }
    return results;
  }

  /// Builds each plan for its own target, whatever GPU this machine has.
  std::vector<Built> build_offline(std::span<const Plan> plans, bool line_info) const {
    const std::filesystem::path library = find_nvrtc({.given = options.nvrtc});
    std::vector<Job> jobs;
    for (const Plan& plan : plans) {
      const auto nvrtc = std::make_shared<Nvrtc>(library, std::string(name(plan.arch())), line_info);
      for (Job& job : jobs_for(plan)) jobs.emplace_back(std::move(job)).compiler = nvrtc;
    }
    return build(jobs);
  }

  std::vector<Built> build_for(const Device& device, const Plan& plan, std::vector<Job> jobs) const {
    try {
      std::shared_ptr<const Compiler> compiler = device.compiler();
      if (!compiler) {
        const Driver* cuda = driver_if_open();
        const NvrtcSearch search{.given = options.nvrtc, .driver_major = cuda != nullptr ? cuda->version / 1000 : 0};
        compiler = std::make_shared<Nvrtc>(find_nvrtc(search), compile_target(plan.arch(), device.info()));
      }
      for (Job& job : jobs) job.compiler = compiler;
      return build(jobs);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::no_compiler || device.compiler()) throw;
      fail(ErrorCode::no_compiler, "{}.\n{}", error.what(), how_to_bundle(plan, device.info()));
    }
  }

  std::string how_to_bundle(const Plan& plan, const DeviceInfo& gpu) const {
    const Arch arch = cubin_runs_on(plan.arch(), gpu) ? plan.arch() : arch_for(gpu).value_or(plan.arch());
    for (const Bundle& bundle : options.bundles) {
      if (bundle.current() || !holds(bundle, plan)) continue;
      return formatted(
          "The kernels in {0} have ABI {1}, and this attnjit has ABI {2}. On a machine with NVRTC, run:\n"
          "  attnjit compile '{0}' -o new.bundle",
          bundle.data().origin, bundle.data().abi, kernel_abi);
    }
    return formatted(
        "No bundle has {0} for this spec and {1}. To make one, run this on a machine with NVRTC:\n"
        "attnjit compile - --operation {0} --arch {1} -o extra.bundle <<'SPEC'\n{2}\nSPEC",
        name(plan.operation()), name(arch), plan.spec().to_json());
  }

  const BundleEntry* find_bundled(const Plan& plan, const DeviceInfo& gpu) const {
    const BundleEntry* best = nullptr;
    for (const Bundle& bundle : options.bundles) {
      if (!bundle.current() && holds(bundle, plan)) {
        builder.report(warning(std::string(name(plan.operation())),
                               formatted("{} is passed over: it has another kernel ABI", bundle.data().origin)));
      }
      const auto computes = computes_as(plan);
      for (const BundleEntry& entry : bundle.data().entries) {
        if (bundle.current() && suits(entry, plan, gpu) && computes(entry) &&
            (best == nullptr || capability_of(entry.item.arch) > capability_of(best->item.arch)))
          best = &entry;
      }
    }
    return best;
  }

  void add(Program& program, const LaunchRecord& record, const std::string& code) const {
    const Stopwatch watch;
    program.kernels.push_back({record, program.device->load(record, code)});
    program.identity = digest(program.identity + digest(code));
    builder.report(watch.event(EventKind::loaded, record.name, "loaded"));
  }

  PlannerOptions options;
  Builder builder;
};

std::string_view version() { return ATTNJIT_VERSION; }

Planner::Planner(PlannerOptions options) : state_(std::make_shared<State>(std::move(options))) {}

Plan Planner::plan(const Spec& spec, Operation operation) const {
  if (const std::optional<Arch> arch = state_->known_arch()) return plan(spec, operation, *arch);
  auto guess = std::make_shared<PlanData>(plan(spec, operation, Arch::sm_90a).data());
  guess->arch_is_a_guess = true;
  return Plan(std::move(guess));
}

Plan Planner::plan(const Spec& spec, Operation operation, Arch arch) const { return make_plan(spec, operation, arch); }

Dispatch Planner::load(const Plan& given) const {
  auto program = std::make_shared<Program>();
  program->device = state_->options.device ? state_->options.device : open_cuda_device();
  const Device& device = *program->device;
  const Plan plan = state_->for_gpu(given, device.info());
  check_runs_on(plan, device.info());
  program->spec = plan.spec();
  program->operation = plan.operation();
  program->used_spec = used_keys(plan.spec(), name(plan.operation()));
  program->dependent_launch = *state_->options.dependent_launch && target_of(plan.arch()).dependent_launch();
  program->identity =
      formatted("{} {} {}", plan.spec().to_json(), device.info().ordinal.value_or(-1), program->dependent_launch);

  const Stopwatch watch;
  bool edited = false;
  std::vector<Job> jobs = state_->jobs_for(plan, &edited);
  const bool takes_cubins = device.compiler() == nullptr;
  if (const BundleEntry* entry = takes_cubins && !edited ? state_->find_bundled(plan, device.info()) : nullptr) {
    program->dependent_launch &= target_of(entry->item.arch).dependent_launch();
    for (const BundledKernel& kernel : entry->kernels) {
      state_->builder.report(watch.event(EventKind::bundle_hit, kernel.record.name, "found in a bundle"));
    }
    for (const BundledKernel& kernel : entry->kernels) state_->add(*program, kernel.record, std::string(kernel.cubin));
  } else {
    const std::vector<Built> built = state_->build_for(device, plan, std::move(jobs));
    for (std::size_t i = 0; i < built.size(); ++i) state_->add(*program, plan.data().launches[i], built[i].binary.code);
  }
  return Dispatch(std::move(program));
}

std::vector<CompiledKernel> Planner::compile(std::span<const Plan> plans) const {
  std::vector<Built> built = state_->build_offline(plans, /*line_info=*/true);
  std::vector<CompiledKernel> kernels;
  for (const Plan& plan : plans) {
    for (const Kernel& kernel : plan.kernels()) {
      auto& [binary, compiled] = built[kernels.size()];
      const Resources resources = resources_in(binary.log).value_or(Resources{});
      kernels.push_back({.name = kernel.name,
                         .cubin = std::move(binary.code),
                         .log = std::move(binary.log),
                         .registers = resources.registers,
                         .spill_bytes = resources.spill_bytes,
                         .stack_bytes = resources.stack_bytes,
                         .from_cache = !compiled});
    }
  }
  return kernels;
}

Bundle Planner::bundle(std::span<const Plan> plans, bool line_info) const {
  if (plans.empty()) refuse("there are no plans; a bundle needs at least one");
  const std::vector<Built> built = state_->build_offline(plans, line_info);
  std::vector<BundleEntry> entries;
  auto next = built.begin();
  for (const Plan& plan : plans) {
    BundleEntry& entry = entries.emplace_back(BundleEntry{{plan.spec(), plan.operation(), plan.arch()}, {}});
    for (const LaunchRecord& record : plan.data().launches) entry.kernels.push_back({record, (next++)->binary.code});
  }
  const std::string& log = built.front().binary.log;
  const std::string built_by = formatted("attnjit {} with {}", version(), log.substr(0, log.find('\n')));
  return decode_bundle(encode_bundle(entries, built_by), "the bundle in memory");
}

}  // namespace attnjit
