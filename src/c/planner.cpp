#include "c/enums.h"
#include "c/handles.h"
#include "c/structs.h"

using namespace attnjit;
using namespace attnjit::c;

namespace {

std::function<void(const Event&)> calling(attnjit_log_callback log, void* context) {
  return [=](const Event& event) {
    const attnjit_event told{.struct_size = sizeof told,
                             .kernel = event.kernel.c_str(),
                             .message = event.message.c_str(),
                             .seconds = event.seconds,
                             .kind = to_c(event.kind)};
    log(&told, context);
  };
}

PlannerOptions read_planner_options(const attnjit_planner_options* options) {
  const attnjit_planner_options given = read_struct("options", options);
  PlannerOptions converted;
  converted.arch = from_c("options.arch", given.arch);
  converted.compile = given.no_compile == 0;
  if (given.cache_dir != nullptr) converted.cache_dir = given.cache_dir;
  converted.cache_bytes = unless_zero(given.cache_bytes);
  converted.bundles = convert_each("options.bundles", given.bundles, given.bundle_count, longest_array,
                                   [](const attnjit_bundle* bundle) { return held("bundle", bundle); });
  if (given.nvrtc != nullptr) converted.nvrtc = given.nvrtc;
  if (given.source_dir != nullptr) converted.source_dir = given.source_dir;
  if (given.log != nullptr) converted.log = calling(given.log, given.log_context);
  if (given.device != nullptr) converted.device = given.device->value;
  converted.compile_threads = given.compile_threads;
  converted.dependent_launch = from_c("options.dependent_launch", given.dependent_launch);
  return converted;
}

std::vector<Plan> read_plans(attnjit_plan* const* plans, int count) {
  return convert_each("plans", plans, count, longest_array,
                      [](const attnjit_plan* plan) { return held("plan", plan); });
}

}  // namespace

attnjit_status attnjit_planner_create(const attnjit_planner_options* options, attnjit_planner** planner) {
  return give(__func__, "planner", planner,
              [&] { return new attnjit_planner{Planner(read_planner_options(options))}; });
}

void attnjit_planner_destroy(attnjit_planner* planner) { delete planner; }

attnjit_status attnjit_planner_plan(const attnjit_planner* planner, const char* spec, attnjit_operation operation,
                                    attnjit_arch arch, attnjit_plan** plan) {
  return give(__func__, "plan", plan, [&] {
    const Planner& maker = held("planner", planner);
    const Spec parsed = Spec::from_json(required("spec", spec));
    const Operation wanted = from_c("operation", operation);
    const std::optional<Arch> target = from_c("arch", arch);
    return new attnjit_plan{target ? maker.plan(parsed, wanted, *target) : maker.plan(parsed, wanted)};
  });
}

attnjit_status attnjit_planner_load(const attnjit_planner* planner, const attnjit_plan* plan,
                                    attnjit_dispatch** dispatch) {
  return give(__func__, "dispatch", dispatch,
              [&] { return new attnjit_dispatch{held("planner", planner).load(held("plan", plan))}; });
}

attnjit_status attnjit_planner_compile(const attnjit_planner* planner, attnjit_plan* const* plans, int plan_count,
                                       attnjit_compilation** compilation) {
  return give(__func__, "compilation", compilation,
              [&] { return new attnjit_compilation{held("planner", planner).compile(read_plans(plans, plan_count))}; });
}

attnjit_status attnjit_planner_bundle(const attnjit_planner* planner, attnjit_plan* const* plans, int plan_count,
                                      int line_info, attnjit_bundle** bundle) {
  return give(__func__, "bundle", bundle, [&] {
    return new attnjit_bundle{held("planner", planner).bundle(read_plans(plans, plan_count), line_info != 0)};
  });
}

void attnjit_compilation_destroy(attnjit_compilation* compilation) { delete compilation; }

attnjit_status attnjit_compilation_kernel_count(const attnjit_compilation* compilation, int* count) {
  return give(__func__, "count", count, [&] { return count_of(held("compilation", compilation)); });
}

attnjit_status attnjit_compilation_kernel(const attnjit_compilation* compilation, int index,
                                          attnjit_compiled_kernel* kernel) {
  return give_struct(__func__, "kernel", kernel, [&] {
    const CompiledKernel& found = element(held("compilation", compilation), "index", index);
    return attnjit_compiled_kernel{.name = found.name.c_str(),
                                   .cubin = found.cubin.data(),
                                   .cubin_bytes = found.cubin.size(),
                                   .log = found.log.c_str(),
                                   .registers = found.registers,
                                   .spill_bytes = found.spill_bytes,
                                   .stack_bytes = found.stack_bytes,
                                   .from_cache = found.from_cache};
  });
}
