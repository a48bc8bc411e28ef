// The key set and the storage format that CONTRIBUTING.md adds. Each is one file, and works in all three families.
#include <extensions.h>

#include "kernels/check.h"
#include "plan/make_plan.h"

namespace attnjit::test {
namespace {

/// Loads the spec's kernels with `text` as the file that the planner chose for `choice`.
Dispatch load_with(const Rig& rig, const Spec& spec, Operation operation, std::string_view choice, const char* text) {
  std::vector<detail::Recipe> recipes = detail::make_recipes(spec, operation, rig.arch);
  for (detail::Recipe& recipe : recipes) {
    for (const detail::Constant& constant : recipe.choices) {
      if (constant.name == choice) recipe.generated.push_back({constant.value, text});
    }
  }
  return rig.planner.load(detail::render_plan(spec, operation, rig.arch, recipes));
}

// On Hopper, the first cache gets wgmma kernels. The second streams its decode, as both do on other targets.
DEVICE_TEST(Extension, StripedKeys) {
  for (const char* members : {"", R"("kv_dtype": "int8", "page_size": 1)"}) {
    Problem problem = generate(spec_with(members), mixed_batch(rig));
    DeviceProblem placed(rig.device, problem);
    const Result result = run(rig, load_with(rig, problem.spec, Operation::attention, "WALK", striped_cuh), placed);

    problem.spec.mask_mod = "kv_pos % 256 < 128";
    const reference::Hooks hooks{.mask_mod = [](const reference::Site& site) { return site.kv_pos % 256 < 128; }};
    EXPECT_TRUE(matches(problem, result, reference::attend(problem, hooks)));
  }
}

/// The int8 value that has the bits of a value's unsigned code.
double as_unsigned(double value) { return value < 0 ? value + 128 : value - 128; }

DEVICE_TEST(Extension, UnsignedCacheIsRead) {
  const Problem problem = generate(spec_with(R"("kv_dtype": "int8")"), mixed_batch(rig));
  const reference::Expected expected = reference::attend(problem);
  change_cache(problem, problem.args.k, as_unsigned);
  change_cache(problem, problem.args.v, as_unsigned);

  DeviceProblem placed(rig.device, problem);
  const Dispatch attention = load_with(rig, problem.spec, Operation::attention, "FORMAT", unsigned_cuh);
  EXPECT_TRUE(matches(problem, run(rig, attention, placed), expected));
}

DEVICE_TEST(Extension, UnsignedCacheIsWritten) {
  const Spec spec = spec_with(R"("kv_heads": 1, "head_dim": 8, "page_size": 1, "kv_dtype": "int8")").resolved();
  const std::vector<double> values{-300, -128, -1, 0, 1, 64, 127, 300}, clamped{-128, -128, -1, 0, 1, 64, 127, 127};
  reference::HostMemory host;
  const Tensor token = host.allocate(DType::bf16, {1, 1, 8});
  for (int c = 0; c < 8; ++c) reference::set(token, {0, 0, c}, values[c]);
  reference::DeviceMemory memory(rig.device);
  const AppendArgs args{.k = memory.upload(host, token),
                        .v = memory.upload(host, token),
                        .k_cache = memory.upload(host, host.allocate(DType::int8, {1, 1, 1, 8})),
                        .v_cache = memory.upload(host, host.allocate(DType::int8, {1, 1, 1, 8})),
                        .slots = memory.upload(host, host.ints({0}))};

  const Dispatch append = load_with(rig, spec, Operation::append, "FORMAT", unsigned_cuh);
  const auto turn = rig.exclusive();
  append.append({}, args);
  for (const Tensor& cache : {args.k_cache, args.v_cache}) {
    const Tensor written = memory.download(cache, host);
    for (int c = 0; c < 8; ++c) EXPECT_EQ(reference::get(written, {0, 0, 0, c}), as_unsigned(clamped[c])) << c;
  }
}

}  // namespace
}  // namespace attnjit::test
