// What NVRTC makes of the kernels. These tests need no GPU and run nothing.
#include <algorithm>

#include "bench/workload.h"
#include "jit/compile_log.h"
#include "kernels/variants.h"
#include "plan/target.h"
#include "support/concurrent.h"
#include "support/formatted.h"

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

void expect_tuned(const Spec& spec, Operation operation, Arch arch) {
  for (const CompiledKernel& kernel : compile(spec, operation, arch)) {
    EXPECT_GT(kernel.registers, 0) << kernel.name << " has no report from ptxas";
    EXPECT_EQ(kernel.spill_bytes, 0) << kernel.name;
    EXPECT_EQ(kernel.stack_bytes, 0) << kernel.name;
    EXPECT_EQ(detail::warnings_in(kernel.log), std::vector<std::string>()) << kernel.name;
  }
}

// Hopper's kernels must also be free of serialised products and of large spills.
void expect_compiles(const Spec& spec, Arch arch) {
  for (const CompiledKernel& kernel : compile(spec, Operation::attention, arch)) {
    EXPECT_TRUE(kernel.cubin.starts_with("\177ELF")) << kernel.name;
    if (arch == Arch::sm_90a) {
      EXPECT_EQ(detail::slowdown_in(kernel.log), "") << kernel.name;
    }
  }
}

void add_target_tests(const detail::Target& target) {
  const std::string name(target.name);
  const Arch arch = target.arch;
  add_concurrent_test("Compiles", name, [arch] { expect_target_compiles(arch); });
  add_concurrent_test("CompilesWithNoSpill", "llama_" + name,
                      [arch] { expect_tuned(spec_with(R"("heads": 32, "kv_heads": 8)"), Operation::attention, arch); });
}

void add_workload_tests() {
  std::vector<std::pair<Spec, Operation>> seen;
  for (const bench::Workload& workload : bench::builtin_workloads()) {
    const std::pair kernels(workload.spec, workload.operation);
    if (std::ranges::count(seen, kernels) > 0) continue;
    seen.push_back(kernels);
    std::string name = workload.name;
    std::ranges::replace(name, '-', '_');  // A filter would read a dash as "except".
    add_concurrent_test("CompilesWithNoSpill", name,
                        [kernels] { expect_tuned(kernels.first, kernels.second, Arch::sm_90a); });
  }
}

void add_bias_tests() {
  const std::pair<const char*, const char*> biases[] = {
      {"t5",
       R"hook("score + bias[head * 257 + min(max(kv_pos - q_pos, -128), 128) + 128]", "tensors": {"bias": "f32"})hook"},
      {"dense", R"hook("score + bias[((request * 8 + head) * size[0] + q_pos) * size[1] + kv_pos]",
                       "tensors": {"bias": "bf16", "size": "int32"})hook"},
      {"strided",
       R"hook("score + bias(request, head, q_index, kv_pos)", "tensors": {"bias": {"dtype": "bf16", "rank": 4}})hook"}};
  for (const auto& [name, hook] : biases) {
    for (const int dim : {128, 256}) {
      const std::string members =
          formatted(R"("kv_heads": 8, "page_size": 0, "mask": "none", "head_dim": {}, "score_mod": {})", dim, hook);
      add_concurrent_test("CompilesWithNoSpill", formatted("{}_bias_dim{}", name, dim),
                          [members] { expect_tuned(spec_with(members), Operation::attention, Arch::sm_90a); });
    }
  }
  add_concurrent_test("CompilesWithNoSpill", "bias_over_fp8_cache", [] {
    const Spec spec = spec_with(R"("heads": 32, "kv_heads": 8, "kv_dtype": "fp8_e4m3", "bias": "bf16")");
    expect_tuned(spec, Operation::attention, Arch::sm_90a);
  });
}

const bool compile_tests_added = [] {
  for (const detail::Target& target : detail::targets()) add_target_tests(target);
  add_workload_tests();
  add_bias_tests();
  if (!settings().slow) return true;
  for (const Variant& variant : variants()) {
    for (const Arch arch : {Arch::sm_90a, Arch::sm_80}) {
      add_concurrent_test("CompilesVariant", formatted("{}/{}", variant.name, name(arch)),
                          [&variant, arch] { expect_compiles(spec_with(variant.members), arch); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace attnjit::test
