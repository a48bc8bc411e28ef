// Specs and plans.
#include "c/enums.h"
#include "c/handles.h"
#include "c/structs.h"

using namespace attnjit;
using namespace attnjit::c;

attnjit_status attnjit_spec_resolved(const char* spec, char** resolved) {
  return give(__func__, "resolved", resolved,
              [&] { return owned_copy(Spec::from_json(required("spec", spec)).to_json()); });
}

attnjit_status attnjit_spec_index_cache(const char* spec, char** cache_spec) {
  return give(__func__, "cache_spec", cache_spec,
              [&] { return owned_copy(Spec::from_json(required("spec", spec)).index_cache().to_json()); });
}

void attnjit_plan_destroy(attnjit_plan* plan) { delete plan; }

attnjit_status attnjit_plan_spec(const attnjit_plan* plan, char** spec) {
  return give(__func__, "spec", spec, [&] { return owned_copy(held("plan", plan).spec().to_json()); });
}

attnjit_status attnjit_plan_operation(const attnjit_plan* plan, attnjit_operation* operation) {
  return give(__func__, "operation", operation, [&] { return to_c(held("plan", plan).operation()); });
}

attnjit_status attnjit_plan_arch(const attnjit_plan* plan, attnjit_arch* arch) {
  return give(__func__, "arch", arch, [&] { return to_c(held("plan", plan).arch()); });
}

attnjit_status attnjit_plan_explain(const attnjit_plan* plan, char** text) {
  return give(__func__, "text", text, [&] { return owned_copy(held("plan", plan).explain()); });
}

attnjit_status attnjit_plan_kernel_count(const attnjit_plan* plan, int* count) {
  return give(__func__, "count", count, [&] { return count_of(held("plan", plan).kernels()); });
}

attnjit_status attnjit_plan_kernel(const attnjit_plan* plan, int index, attnjit_kernel* kernel) {
  return give_struct(__func__, "kernel", kernel, [&] {
    const Kernel& found = element(held("plan", plan).kernels(), "index", index);
    return attnjit_kernel{.name = found.name.c_str(),
                          .purpose = found.purpose.c_str(),
                          .source = found.source.c_str(),
                          .threads = found.threads,
                          .shared_bytes = found.shared_bytes,
                          .choice_count = count_of(found.choices)};
  });
}

attnjit_status attnjit_plan_choice(const attnjit_plan* plan, int kernel_index, int index, attnjit_choice* choice) {
  return give_struct(__func__, "choice", choice, [&] {
    const Kernel& kernel = element(held("plan", plan).kernels(), "kernel_index", kernel_index);
    const Choice& found = element(kernel.choices, "index", index);
    return attnjit_choice{.name = found.name.c_str(), .value = found.value.c_str(), .reason = found.reason.c_str()};
  });
}
