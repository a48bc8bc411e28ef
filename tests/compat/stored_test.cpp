// The spec files and the bundle of each release.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "attnjit/planner.h"
#include "codegen/launch_record.h"
#include "support/files.h"
#include "support/rig.h"

namespace attnjit::test {
namespace {

namespace fs = std::filesystem;

struct Stored {
  const char* version;
  int specs;
  int kernel_abi;
};

class Release : public testing::TestWithParam<Stored> {
 protected:
  static fs::path release() { return fs::path(ATTNJIT_RELEASES) / GetParam().version; }
};

INSTANTIATE_TEST_SUITE_P(Each, Release, testing::Values(Stored{"0.1.0", 9, 1}, Stored{"0.2.0", 4, 2}));

std::string text_of(const fs::path& path) { return detail::read_file(path, 1 << 20); }

// `printed` holds what that release's `attnjit spec` made of each. A later one may print more keys.
TEST_P(Release, SpecsMeanWhatTheyMeant) {
  int specs = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(release() / "specs")) {
    const Spec spec = Spec::from_json(text_of(file));
    const std::string printed = text_of(release() / "printed" / file.path().filename());
    EXPECT_EQ(Spec::from_json(printed), spec) << file;
    nlohmann::json now = nlohmann::json::parse(spec.to_json());
    const nlohmann::json before = now;
    now.update(nlohmann::json::parse(printed), /*merge_objects=*/true);
    EXPECT_EQ(now, before) << file;
    const Plan plan = Planner().plan(spec, Operation::attention, Arch::sm_90a);
    EXPECT_EQ(plan.kernels()[3].name, "combine") << file;
    ++specs;
  }
  EXPECT_EQ(specs, GetParam().specs);
}

TEST_P(Release, ABundleOpensWholeAndIsBuiltAgain) {
  const Bundle old = Bundle::open(release() / "gpt-oss.bundle");
  const Planner planner(planner_options());
  std::vector<Plan> plans;
  for (const BundleItem& item : old.items()) {
    EXPECT_EQ(item.spec, Spec::from_json(text_of(release() / "specs/gpt-oss.json")));
    EXPECT_EQ(item.arch, Arch::sm_90a);
    plans.push_back(planner.plan(item.spec, item.operation, item.arch));
  }
  const Bundle renewed = planner.bundle(plans);
  EXPECT_EQ(old.current(), GetParam().kernel_abi == detail::kernel_abi);
  EXPECT_TRUE(renewed.current());
  std::vector<Operation> operations;
  for (const BundleItem& item : renewed.items()) operations.push_back(item.operation);
  EXPECT_EQ(operations, (std::vector{Operation::append, Operation::attention, Operation::merge}));
}

}  // namespace
}  // namespace attnjit::test
