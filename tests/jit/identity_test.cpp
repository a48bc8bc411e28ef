// A key of the spec changes the source of just those kernels that use it.
#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>

#include "plan/make_plan.h"
#include "spec/used_keys.h"

namespace attnjit::test {
namespace {

using enum Operation;

Spec changed(const std::string& members) {
  auto spec =
      nlohmann::json::parse(R"({"heads": 8, "kv_heads": 1, "head_dim": 128, "v_head_dim": 64, "page_size": 16})");
  spec.update(nlohmann::json::parse("{" + members + "}"));
  return Spec::from_json(spec.dump());
}

/// The names of the kernels whose source differs.
std::string affected(const Spec& one, const Spec& other, std::initializer_list<Operation> operations) {
  std::string names;
  for (const Operation operation : operations) {
    const Plan before = detail::make_plan(one, operation, Arch::sm_90a);
    const Plan after = detail::make_plan(other, operation, Arch::sm_90a);
    const std::size_t earlier = names.size();
    for (std::size_t i = 0; i < before.kernels().size(); ++i) {
      if (before.kernels()[i].source != after.kernels()[i].source) names += " " + before.kernels()[i].name;
    }
    // Bundles and schedules are matched by these keys, so they must tell apart whatever the sources do.
    EXPECT_EQ(detail::used_keys(one, name(operation)) != detail::used_keys(other, name(operation)),
              names.size() > earlier)
        << name(operation) << " of " << other.to_json();
  }
  return names.empty() ? names : names.substr(1);
}

TEST(Identity, DependsOnlyOnTheKeysThatAKernelUses) {
  const std::map<std::string, std::string> cases = {
      {R"("append": {"qk_norm": true})", "append"},
      {R"("append": {"input_dtype": "f32"})", "append"},
      {R"("position_encoding": {"type": "rope", "apply": "on_write"})", "append"},
      {R"("position_encoding": "alibi")", "schedule prefill decode"},
      {R"("scale": 0.5)", "prefill decode"},
      {R"("softcap": 30)", "prefill decode"},
      {R"("sinks": true)", "prefill decode"},
      {R"("score_mod": "score * 2")", "schedule prefill decode"},
      {R"("batch_invariant": true)", "schedule prefill decode"},
      {R"("mask": {"window": 9})", "schedule prefill decode check"},
      {R"("mask": {"range": true})", "schedule prefill decode check"},
      {R"("bias": "f16")", "schedule prefill decode check"},
      {R"("select": {"count": 2})", "schedule prefill decode combine check"},
      {R"("mask_mod": "kv_pos > 1")", "schedule prefill decode"},
      {R"("out_dtype": "f16")", "prefill decode combine merge"},
      {R"("page_size": 32)", "schedule prefill decode check append"},
      {R"("kv_dtype": "int8")", "schedule prefill decode append"},
      {R"("head_dim": 96)", "schedule prefill decode append"},
      {R"("shared_kv": true)", "schedule prefill decode append"},
      {R"("kv_heads": 2)", "schedule prefill decode combine append"},
      {R"("heads": 4)", "schedule prefill decode combine append merge"},
      {R"("v_head_dim": 32)", "schedule prefill decode combine append merge"},
  };
  for (const auto& [members, kernels] : cases) {
    EXPECT_EQ(affected(changed(""), changed(members), {attention, check, append, merge}), kernels) << members;
  }
}

TEST(Identity, OfTheMlaOperationsLikewise) {
  const std::map<std::string, std::string> latent_cases = {
      {R"("mask": "none", "scale": 2, "out_dtype": "f16")", ""},
      {R"("position_encoding": {"type": "rope", "apply": "on_write", "dim": 64, "offset": 64})", "mla_append"},
      {R"("heads": 4)", "mla_append"},
      {R"("v_head_dim": 32)", "mla_append"},
      {R"("head_dim": 96)", "mla_append mla_gather"},
      {R"("page_size": 1)", "mla_append mla_gather"},
      {R"("kv_dtype": "fp8")", "mla_append mla_gather"},
      {R"("append": {"input_dtype": "f16"})", "mla_append mla_gather"},
  };
  for (const auto& [members, kernels] : latent_cases) {
    EXPECT_EQ(affected(changed(R"("shared_kv": true)"), changed(R"("shared_kv": true, )" + members),
                       {mla_append, mla_gather}),
              kernels)
        << members;
  }
  const std::map<std::string, std::string> expanded_cases = {
      {R"("mask": "none", "scale": 2, "append": {"bias": true})", ""},
      {R"("heads": 4, "kv_heads": 4)", "mla_expand"},
      {R"("head_dim": 96)", "mla_expand"},
      {R"("v_head_dim": 32)", "mla_expand"},
      {R"("page_size": 1)", "mla_expand"},
      {R"("dtype": "f16")", "mla_expand"},
  };
  for (const auto& [members, kernels] : expanded_cases) {
    EXPECT_EQ(affected(changed(R"("kv_heads": 8)"), changed(R"("kv_heads": 8, )" + members), {mla_expand}), kernels)
        << members;
  }
}

}  // namespace
}  // namespace attnjit::test
