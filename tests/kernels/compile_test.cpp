// What NVRTC makes of the kernels. These tests need no GPU and run nothing.
#include <algorithm>

#include "bench/workload.h"
#include "jit/compile_log.h"
#include "kernels/check.h"
#include "support/concurrent.h"

namespace attnjit::test {
namespace {

std::vector<CompiledKernel> compile(const Spec& spec, Operation operation, Arch arch) {
  const Planner planner(planner_options());
  const Plan plan = planner.plan(spec, operation, arch);
  return planner.compile({&plan, 1});
}

void expect_target_compiles(Arch arch) {
  const Spec spec = spec_with(R"("head_dim": 64, "kv_dtype": "fp8_e4m3", "position_encoding": "rope", "sinks": true,
                                 "mask": {"window": 100, "custom": "tail"}, "score_mod": "score + head")");
  for (const CompiledKernel& kernel : compile(spec, Operation::attention, arch)) {
    EXPECT_TRUE(kernel.cubin.starts_with("\177ELF")) << kernel.name;
  }
}

void expect_tuned(const bench::Workload& workload) {
  for (const CompiledKernel& kernel : compile(workload.spec, workload.operation, Arch::sm_90a)) {
    EXPECT_GT(kernel.registers, 0) << kernel.name << " has no report from ptxas";
    EXPECT_EQ(kernel.spill_bytes, 0) << kernel.name;
    EXPECT_EQ(kernel.stack_bytes, 0) << kernel.name;
    EXPECT_EQ(detail::warnings_in(kernel.log), std::vector<std::string>()) << kernel.name;
  }
}

const bool compile_tests_added = [] {
  using enum Arch;
  for (const Arch arch : {sm_80, sm_86, sm_89, sm_90a, sm_100, sm_120}) {
    add_concurrent_test("Compiles", std::string(name(arch)), [arch] { expect_target_compiles(arch); });
  }
  std::vector<std::pair<Spec, Operation>> seen;
  for (const bench::Workload& workload : bench::builtin_workloads()) {
    const std::pair kernels(workload.spec, workload.operation);
    if (std::ranges::count(seen, kernels) > 0) continue;
    seen.push_back(kernels);
    std::string name = workload.name;
    std::ranges::replace(name, '-', '_');  // A filter would read a dash as "except".
    add_concurrent_test("CompilesWithNoSpill", name, [workload] { expect_tuned(workload); });
  }
  return true;
}();

}  // namespace
}  // namespace attnjit::test
