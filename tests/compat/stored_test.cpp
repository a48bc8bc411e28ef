// The spec files and the bundle of release 0.1.0.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "attnjit/planner.h"
#include "support/files.h"
#include "support/rig.h"

namespace attnjit::test {
namespace {

namespace fs = std::filesystem;

fs::path release() { return fs::path(ATTNJIT_RELEASES) / "0.1.0"; }
std::string text_of(const fs::path& path) { return detail::read_file(path, 1 << 20); }

// `printed` holds what that release's `attnjit spec` made of each. A later one may print more keys.
TEST(Release, SpecsMeanWhatTheyMeant) {
  int specs = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(release() / "specs")) {
    const Spec spec = Spec::from_json(text_of(file));
    const std::string printed = text_of(release() / "printed" / file.path().filename());
    EXPECT_EQ(Spec::from_json(printed), spec) << file;
    nlohmann::json now = nlohmann::json::parse(spec.to_json());
    const nlohmann::json before = now;
    now.update(nlohmann::json::parse(printed), /*merge_objects=*/true);
    EXPECT_EQ(now, before) << file;
    EXPECT_EQ(Planner().plan(spec, Operation::attention, Arch::sm_90a).kernels()[3].name, "combine") << file;
    ++specs;
  }
  EXPECT_EQ(specs, 9);
}

TEST(Release, ABundleOpensWholeAndIsBuiltAgain) {
  const Bundle old = Bundle::open(release() / "gpt-oss.bundle");
  const Planner planner(planner_options());
  std::vector<Plan> plans;
  for (const BundleItem& item : old.items()) {
    EXPECT_EQ(item.spec, Spec::from_json(text_of(release() / "specs/gpt-oss.json")));
    EXPECT_EQ(item.arch, Arch::sm_90a);
    plans.push_back(planner.plan(item.spec, item.operation, item.arch));
  }
  const Bundle renewed = planner.bundle(plans);
  EXPECT_FALSE(old.current());
  EXPECT_TRUE(renewed.current());
  std::vector<Operation> operations;
  for (const BundleItem& item : renewed.items()) operations.push_back(item.operation);
  EXPECT_EQ(operations, (std::vector{Operation::append, Operation::attention, Operation::merge}));
}

}  // namespace
}  // namespace attnjit::test
