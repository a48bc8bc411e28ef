// How finely the scheduler splits keys for an H100's 132 multiprocessors. Each choice was the fastest one timed there.

#include "emulator/emulator.h"
#include "kernels/check.h"
#include "runtime/params.h"

namespace attnjit::test {
namespace {

constexpr int kv_heads = 8;

detail::WorkList prefill_list(const Requests& requests, const Mask& mask = {}, ProblemOptions drawn = {}) {
  PlannerOptions options = planner_options();
  options.arch = Arch::sm_90a;
  options.device = emulator::make_device({.sms = 132});
  const Planner planner(options);
  const Dispatch attention =
      planner.load(planner.plan({.heads = 32, .kv_heads = kv_heads, .head_dim = 128, .page_size = 16, .mask = mask}));

  drawn.fill = false;
  Problem problem = generate(attention.spec(), requests, drawn);
  problem.args = {};  // The scheduler reads only the batch, and the cache is large.
  DeviceProblem placed(options.device, problem);
  const Schedule step = attention.schedule(placed.batch, placed.capacity, placed.workspace(attention));
  return header_of(*options.device, step).lists[detail::PREFILL_LIST];
}

// Over all KV heads.
int prefill_items(const Requests& requests) { return prefill_list(requests).items * kv_heads; }

// 64 queries are two items.
TEST(Splitting, AShortQueryFillsTheGpuInOneRound) {
  for (const int kv_len : {2000, 30000, 262144}) EXPECT_EQ(prefill_items({{64, kv_len}}), 128) << kv_len;
}

TEST(Splitting, PartialResultsMustPayForThemselves) {
  EXPECT_EQ(prefill_items(Requests(3, {64, 4000})), 2 * 3 * 2 * kv_heads);
  EXPECT_EQ(prefill_items(Requests(5, {64, 4000})), 5 * 2 * kv_heads);
  EXPECT_EQ(prefill_items(Requests(5, {64, 16000})), 3 * 5 * 2 * kv_heads);
}

TEST(Splitting, FollowsTheKeysThatRangesLeave) {
  const auto last_keys = [](int, int) { return reference::KeyRange{29900, 30000}; };
  EXPECT_EQ(prefill_list({{64, 30000}}, {.range = true}, {.range_of = last_keys}).items, 2);
  const auto padded = [](int, int) { return reference::KeyRange{960, 1024}; };
  const detail::WorkList list = prefill_list({{1024, 1024}}, {.range = true}, {.range_of = padded});
  EXPECT_EQ(list.items, 2);
  EXPECT_EQ(list.empty_items, 30);
}

}  // namespace
}  // namespace attnjit::test
