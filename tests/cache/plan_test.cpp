#include "cache/stage.h"

namespace attnjit::cache_test {
namespace {

constexpr const char* latent =
    R"("heads": 128, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64, )";
constexpr const char* prefill = R"("heads": 128, "head_dim": 192, "v_head_dim": 128, "page_size": 64, )";
constexpr const char* rope_on_write = R"("position_encoding": {"type": "rope", "apply": "on_write"})";

TEST(CachePlan, RefusesAnOperationThatTheSpecCannotHave) {
  const auto refused = [](Operation operation, const std::string& keys, const char* words) {
    return fails([&] { Planner().plan(spec_of(keys), operation); }, words, ErrorCode::unsupported);
  };
  const std::string one_head = std::string(latent) + R"("kv_heads": 1, )";
  const std::string heads = prefill;
  using enum Operation;
  EXPECT_TRUE(
      refused(mla_append, heads + R"("kv_heads": 1)", "operation mla_append does not fit this spec: shared_kv"));
  EXPECT_TRUE(refused(mla_append, one_head + R"("append": {"bias": true})", "append.bias"));
  EXPECT_TRUE(refused(mla_append, one_head + R"("append": {"qk_norm": {}})", "append.qk_norm"));
  EXPECT_TRUE(refused(mla_append, one_head + rope_on_write, "position_encoding.offset is 0"));
  EXPECT_TRUE(refused(mla_append, R"("heads": 1, "head_dim": 64, "shared_kv": true)", "no rope part"));
  EXPECT_TRUE(refused(mla_gather, std::string(latent) + R"("kv_heads": 2)", "kv_heads is 2"));
  EXPECT_TRUE(refused(mla_expand, one_head + R"("dtype": "bf16")", "shared_kv is true"));
  EXPECT_TRUE(refused(mla_expand, heads + R"("kv_heads": 8)", "kv_heads is 8"));
  EXPECT_TRUE(refused(mla_expand, heads + R"("kv_dtype": "int8")", "kv_dtype is int8"));
  EXPECT_NO_THROW(Planner().plan(spec_of(heads + rope_on_write), mla_expand)) << "mla_append has rotated its inputs";
}

TEST(CachePlan, EveryTargetCompilesEveryOperationWithoutLocalMemory) {
  const Planner planner(test::planner_options());
  const Spec llama =
      spec_of(std::string(R"("heads": 32, "kv_heads": 8, "head_dim": 128, "kv_dtype": "fp8_e4m3", )") + rope_on_write);
  const Spec mla = spec_of(std::string(latent) + R"("kv_heads": 1, "kv_dtype": "fp8_e4m3")");
  std::vector<Plan> plans;
  for (const Arch arch : {Arch::sm_80, Arch::sm_86, Arch::sm_89, Arch::sm_90a, Arch::sm_100, Arch::sm_120}) {
    plans.push_back(planner.plan(llama, Operation::append, arch));
    plans.push_back(planner.plan(llama, Operation::merge, arch));
    plans.push_back(planner.plan(mla, Operation::mla_append, arch));
    plans.push_back(planner.plan(mla, Operation::mla_gather, arch));
    plans.push_back(planner.plan(spec_of(std::string(prefill) + R"("dtype": "bf16")"), Operation::mla_expand, arch));
  }
  const std::vector<CompiledKernel> compiled = planner.compile(plans);
  ASSERT_EQ(compiled.size(), plans.size());
  for (std::size_t n = 0; n < plans.size(); ++n) {
    EXPECT_EQ(compiled[n].spill_bytes + compiled[n].stack_bytes, 0) << compiled[n].name << " " << name(plans[n].arch());
  }
}

}  // namespace
}  // namespace attnjit::cache_test
