#include "attnjit/planner.h"

#include "jit/builder.h"
#include "jit/bundle_format.h"
#include "jit/compile_log.h"
#include "jit/find_bundled.h"
#include "jit/find_nvrtc.h"
#include "jit/nvrtc.h"
#include "jit/plan_builder.h"
#include "jit/stopwatch.h"
#include "jit/target.h"
#include "plan/make_plan.h"
#include "plan/target.h"
#include "runtime/cuda_device.h"
#include "runtime/debug/dump.h"
#include "runtime/driver.h"
#include "runtime/program.h"
#include "spec/print.h"
#include "spec/used_keys.h"
#include "support/digest.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/files.h"

namespace attnjit {

using namespace detail;

namespace {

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

Log also_to_stderr(Log own) {
  return [own = std::move(own)](const Event& event) {
    say(event.message);
    if (own) own(event);
  };
}

}  // namespace

struct __attribute__((visibility("hidden"))) Planner::State {
  explicit State(PlannerOptions given)
      : options(checked(std::move(given))),
        builder(DiskCache(options.cache_dir, options.cache_bytes),
                debug.log ? also_to_stderr(options.log) : options.log, options.compile_threads) {}

  void log_specs(std::span<const Plan> plans) const {
    if (!debug.log) return;
    for (const Plan& plan : plans) {
      say(formatted("{} on {}: {}", name(plan.operation()), name(plan.arch()), one_line_json(plan.spec())));
    }
  }

  std::optional<Arch> known_arch() const {
    if (options.arch) return options.arch;
    return options.device ? arch_for(options.device->info()) : current_arch();
  }

  /// The plan, or if its target was a wrong guess, one for this GPU.
  Plan for_gpu(const Plan& plan, const DeviceInfo& gpu) const {
    const Arch best = options.arch.value_or(arch_for(gpu).value_or(plan.arch()));
    return plan.data().arch_is_a_guess && best != plan.arch() ? make_plan(plan.spec(), plan.operation(), best) : plan;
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
      return plan_builder.build(jobs);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::no_compiler || device.compiler()) throw;
      fail(ErrorCode::no_compiler, "{}.\n{}", error.what(), how_to_bundle(options.bundles, plan, device.info()));
    }
  }

  void add(Program& program, const LaunchRecord& record, const std::string& code) const {
    const Stopwatch watch;
    program.kernels.push_back({record, program.device->load(record, code)});
    program.identity = digest(program.identity + digest(code));
    builder.report(watch.event(EventKind::loaded, record.name, "loaded"));
  }

  /// Finds or builds the kernels of a plan that suits the device, and loads them.
  std::shared_ptr<Program> load(const Plan& plan, const std::shared_ptr<Device>& where) const;

  std::shared_ptr<Program> load_checker(const Plan& attention, const std::shared_ptr<Device>& where) const {
    try {
      return load(make_plan(attention.spec(), Operation::check, attention.arch()), where);
    } catch (const Error& error) {
      fail(error.code(), "ATTNJIT_CHECK is set, so attention also needs operation check: {}", error.what());
    }
  }

  PlannerOptions options;
  DebugOptions debug = DebugOptions::from_environment();
  Builder builder;
  PlanBuilder plan_builder{options, builder};
};

std::shared_ptr<Program> Planner::State::load(const Plan& plan, const std::shared_ptr<Device>& where) const {
  log_specs({&plan, 1});
  const Device& device = *where;
  auto program = std::make_shared<Program>();
  program->device = where;
  program->spec = plan.spec();
  program->operation = plan.operation();
  program->arch = plan.arch();
  program->debug = debug;
  program->used_spec = used_keys(plan.spec(), name(plan.operation()));
  program->dependent_launch = *options.dependent_launch && target_of(plan.arch()).dependent_launch();
  program->identity =
      formatted("{} {} {}", plan.spec().to_json(), device.info().ordinal.value_or(-1), program->dependent_launch);

  const Stopwatch watch;
  bool edited = false;
  std::vector<Job> jobs = plan_builder.jobs_for(plan, &edited);
  const bool takes_cubins = device.compiler() == nullptr;
  const BundleEntry* entry =
      takes_cubins && !edited ? find_bundled(options.bundles, plan, device.info(), builder) : nullptr;
  if (entry != nullptr) {
    program->dependent_launch &= target_of(entry->item.arch).dependent_launch();
    for (const BundledKernel& kernel : entry->kernels) {
      builder.report(watch.event(EventKind::bundle_hit, kernel.record.name, "found in a bundle"));
    }
    for (const BundledKernel& kernel : entry->kernels) add(*program, kernel.record, std::string(kernel.cubin));
  } else {
    const std::vector<Built> built = build_for(device, plan, std::move(jobs));
    for (std::size_t i = 0; i < built.size(); ++i) add(*program, plan.data().launches[i], built[i].binary.code);
  }
  return program;
}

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
  const std::shared_ptr<Device> device = state_->options.device ? state_->options.device : open_cuda_device();
  const Plan plan = state_->for_gpu(given, device->info());
  check_runs_on(plan, device->info());
  const DebugOptions& debug = state_->debug;
  const bool is_attention = plan.operation() == Operation::attention;
  if (is_attention && !debug.dump_folder.empty()) prepare_dump_folder(debug.dump_folder);
  std::shared_ptr<Program> program = state_->load(plan, device);
  if (is_attention && debug.check) program->checker = state_->load_checker(plan, device);
  return Dispatch(std::move(program));
}

std::vector<CompiledKernel> Planner::compile(std::span<const Plan> plans) const {
  state_->log_specs(plans);
  std::vector<Built> built = state_->plan_builder.build_offline(plans, /*line_info=*/true);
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
  state_->log_specs(plans);
  const std::vector<Built> built = state_->plan_builder.build_offline(plans, line_info);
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
