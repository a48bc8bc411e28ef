// Tiles that a custom mask or mask_mod hides are never loaded, and those that it shows whole skip it.
#include <algorithm>
#include <cmath>

#include "kernels/check.h"

namespace attnjit::test {
namespace {

using reference::Site;

constexpr int stripe = 384;  // whole tiles of every kernel

constexpr const char* striped = R"("head_dim": 16, "mask": "none", "tensors": {"shown": "uint8"},
                                   "mask_mod": "shown[kv_pos / 384] != 0")";

/// Fills V with NaN for the keys that `is_hidden`, which would spoil any row that loaded them.
void poison_values(const Problem& problem, const std::function<bool(int key)>& is_hidden) {
  for (const reference::Request& request : reference::live_requests(problem)) {
    for (int j = 0; j < request.kv_len; ++j) {
      for (int head = 0; is_hidden(j) && head < problem.spec.kv_heads; ++head) {
        reference::set(request.key(problem.args.v, j), {head, 0}, NAN);
      }
    }
  }
}

reference::Hooks show_stripes(Problem& problem, const std::vector<double>& shown) {
  problem.args.tensors = {{"shown", problem.memory.floats(shown, DType::uint8)}};
  return {.mask_mod = [=](const Site& at) { return shown[at.kv_pos / stripe] != 0; }};
}

DEVICE_TEST(Survey, SkipsWhatMaskModHides) {
  for (const int splits : {1, 3}) {
    Problem problem = generate(spec_with(striped), {{70, 1500}, {1, 1200}, {40, 300}});
    problem.capacity.splits = splits;
    const reference::Hooks hooks = show_stripes(problem, {0, 1, 0, 1});
    poison_values(problem, [](int key) { return key / stripe % 2 == 0; });
    EXPECT_TRUE(computes(rig, problem, hooks));
  }
}

DEVICE_TEST(Survey, SkipsWhatBitsHide) {
  const Spec spec = spec_with(R"("mask": {"causal": false, "custom": true}, "scale": 0.05)");
  const Problem problem = generate(spec, {{35, 1003}, {1, 901}});
  for (const reference::Request& request : reference::live_requests(problem)) {
    std::byte* bits =
        reference::address(problem.args.mask_bits, {reference::get_int(problem.args.mask_indptr, {request.index})});
    for (int bit = 0; bit < request.q_len * request.kv_len; ++bit) {
      const int part = bit % request.kv_len / stripe;
      if (part == 0) bits[bit / 8] |= std::byte(1 << bit % 8);
      if (part == 1) bits[bit / 8] &= ~std::byte(1 << bit % 8);
    }
  }
  poison_values(problem, [](int key) { return key / stripe == 1; });
  EXPECT_TRUE(computes(rig, problem));
}

// A list has room for 512 records, so here each stands for several tiles.
DEVICE_TEST(Survey, ServesMoreTilesThanAListHasRoomFor) {
  Problem problem = generate(spec_with(striped), {{1, 140'001}, {20, 70'003}});
  std::vector<double> shown(365);
  shown[0] = shown[101] = shown[182] = shown[364] = 1;
  const reference::Hooks hooks = show_stripes(problem, shown);
  poison_values(problem, [](int key) { return key > 2000 && key < 36'000; });
  EXPECT_TRUE(computes(rig, problem, hooks));
}

DEVICE_TEST(Survey, IsMadeByEachRunForItsOwnMask) {
  Problem problem = generate(spec_with(striped), {{70, 1100}, {1, 1000}});
  const Dispatch attention = rig.load(problem.spec);
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, problem);
  const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
  for (const std::vector<double>& shown : {std::vector<double>{1, 0, 0}, {0, 0, 0}, {0, 1, 1}}) {
    const reference::Hooks hooks = show_stripes(problem, shown);
    placed.args.tensors = {{"shown", placed.memory.upload(problem.memory, problem.args.tensors[0].tensor)}};
    attention.run(step, placed.args);
    EXPECT_TRUE(matches(problem, placed.result(), reference::attend(problem, hooks)));
  }
}

// The runs break their promise, and pass a mask that hides everything. No tile here is partial, so it goes unread.
DEVICE_TEST(Survey, ThatIsMadeOnceSparesWholeTilesTheMask) {
  Problem problem = generate(spec_with(striped), {{70, 3 * stripe}, {1, 2 * stripe}});
  const reference::Hooks hooks = show_stripes(problem, {1, 0, 1});
  const Dispatch attention = rig.load(problem.spec);
  const auto turn = rig.exclusive();
  DeviceProblem placed(rig.device, problem);
  const Schedule step = attention.survey(attention.schedule(placed.batch, placed.capacity, placed.workspace(attention)),
                                         {.tensors = placed.args.tensors});
  placed.args.tensors = {{"shown", placed.memory.upload(problem.memory, problem.memory.allocate(DType::uint8, {3}))}};
  for (const Schedule& each : {step, attention.resume(step.batch(), step.capacity(), step.workspace(), true)}) {
    placed.poison_outputs();
    attention.run(each, placed.args);
    EXPECT_TRUE(matches(problem, placed.result(), reference::attend(problem, hooks)));
  }
}

DEVICE_TEST(Survey, LooksAtEveryHead) {
  const Spec spec = spec_with(R"("head_dim": 16, "mask": "none", "mask_mod": "(head == 6 ? 1 : 0) == kv_pos / 384")");
  const Problem problem = generate(spec, {{40, 1100}, {1, 1100}});
  poison_values(problem, [](int key) { return key >= 2 * stripe; });
  const auto twin = [](const Site& at) { return at.kv_pos / stripe == (at.head == 6 ? 1 : 0); };
  EXPECT_TRUE(computes(rig, problem, {.mask_mod = twin}));
}

// A survey knows no scores, so it must leave this hook to the kernel.
DEVICE_TEST(Survey, LeavesAMaskModThatReadsTheScore) {
  const Spec spec =
      spec_with(R"("head_dim": 16, "mask": {"custom": true}, "mask_mod": "score != 0 && kv_pos % 3 != 0")");
  EXPECT_TRUE(computes(rig, generate(spec, {{40, 500}, {1, 500}}, {.mask_density = 1}),
                       {.mask_mod = [](const Site& at) { return at.kv_pos % 3 != 0; }}));
}

}  // namespace
}  // namespace attnjit::test
