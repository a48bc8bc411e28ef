#include <algorithm>
#include <cmath>

#include "cache/stage.h"
#include "reference/numbers.h"

namespace attnjit::cache_test {
namespace {

using enum DType;

struct MergeCase {
  const char* name;
  DType dtype;
  int dim;
  int parts;
  bool in_place = false;
  bool padded = false;
  bool lse = true;
  bool portable = false;
};

struct MergeCheck {
  static constexpr int heads = 3;
  const Rig& rig;
  const MergeCase& test;
  const int tokens = rig.large() ? 1022 : 14;
  Stage stage{rig};

  void run();

  /// `[tokens, ...]` on the device, or the same rows as an `sbhd` tensor of two requests.
  Tensor up(const Tensor& rows) {
    const Tensor placed = stage.up(rows);
    if (!test.padded) return placed;
    Shape shape = shape_of(rows);
    shape[0] = 2;
    shape.insert(shape.begin(), tokens / 2);
    return Tensor(placed.data, rows.dtype, shape).transpose(0, 1);
  }

  /// Token 0 has no keys in any part. Others have none in some, or logits that would overflow `exp`.
  Partial make_part(int index) {
    const Partial part{stage.random(test.dtype, {tokens, heads, test.dim}), stage.random(f32, {tokens, heads}, 2)};
    for (int token = 0; token < tokens; ++token) {
      const bool empty = token == 0 || random_bits(index, token) % 4 == 0;
      for (int head = 0; head < heads; ++head) {
        const double lse = get(part.lse, {token, head}) + (token % 3 - 1) * 500;
        set(part.lse, {token, head}, empty ? -INFINITY : lse);
        for (int j = 0; empty && j < test.dim; ++j) set(part.out, {token, head, j}, NAN);
      }
    }
    return part;
  }

  void check_row(const std::vector<Partial>& parts, const Partial& found, int token, int head) const {
    double top = -INFINITY;
    for (const Partial& part : parts) top = std::max(top, get(part.lse, {token, head}));
    double total = 0;
    std::vector<double> sums(test.dim);
    for (const Partial& part : parts) {
      const double lse = get(part.lse, {token, head});
      if (lse == -INFINITY) continue;
      total += std::exp(lse - top);
      for (int j = 0; j < test.dim; ++j) sums[j] += std::exp(lse - top) * get(part.out, {token, head, j});
    }
    for (int j = 0; j < test.dim; ++j) {
      const double exact = total == 0 ? 0 : sums[j] / total;
      ASSERT_GE(get(found.out, {token, head, j}), round_to(test.dtype, exact - 4e-6));
      ASSERT_LE(get(found.out, {token, head, j}), round_to(test.dtype, exact + 4e-6));
    }
    if (!test.lse) return;
    if (total == 0) {
      ASSERT_EQ(get(found.lse, {token, head}), -INFINITY);
    } else {
      ASSERT_NEAR(get(found.lse, {token, head}), top + std::log(total), 2e-6 + 2e-7 * std::abs(top));
    }
  }
};

void MergeCheck::run() {
  std::vector<Partial> parts;
  MergeArgs args;
  for (int n = 0; n < test.parts; ++n) {
    parts.push_back(make_part(n));
    args.parts.push_back({up(parts[n].out), up(parts[n].lse)});
  }
  const Partial result = test.in_place ? parts[0] : make_part(test.parts);
  args.out = up(result.out);
  if (test.lse) args.lse = up(result.lse);
  rig.load({.heads = heads, .head_dim = test.dim, .dtype = test.dtype}, Operation::merge).merge(args);

  const Partial found{stage.down(result.out), test.lse ? stage.down(result.lse) : Tensor{}};
  for (int token = 0; token < tokens; ++token) {
    for (int head = 0; head < heads; ++head) {
      ASSERT_NO_FATAL_FAILURE(check_row(parts, found, token, head)) << "token " << token << ", head " << head;
    }
  }
}

const bool merge_tests_added = add_cases<MergeCase>(
    "Merge",
    {{"two", bf16, 128, 2},
     {"one", bf16, 128, 1},
     {.name = "in_place", .dtype = bf16, .dim = 128, .parts = 3, .in_place = true},
     {.name = "sixteen_padded", .dtype = f16, .dim = 72, .parts = 16, .padded = true, .portable = true},
     {.name = "wide_without_lse", .dtype = f32, .dim = 512, .parts = 5, .lse = false}},
    [](const Rig& rig, const MergeCase& test) {
      MergeCheck{rig, test}.run();
    });

/// The keys are cut in three, and part `sink_part` gets the real sinks. The middle part has no keys.
void check_sink_counted_once(const Rig& rig) {
  const Problem problem =
      generate(spec_of(R"("heads": 8, "kv_heads": 2, "head_dim": 64, "mask": "none", "sinks": true)"), {{3, 50}},
               {.min_sink = 3});
  const Expected expected = attend(problem);
  const Dispatch attention = rig.load(problem.spec);
  const Dispatch merge = rig.load(problem.spec, Operation::merge);
  const std::vector<std::vector<int>> ranges{{0, 20}, {20, 20}, {20, 50}};
  Stage stage(rig);
  const Tensor no_sinks = stage.up(stage.host.floats(std::vector<double>(8, -INFINITY)));
  for (const std::size_t sink_part : {0, 1}) {
    DeviceProblem placed(rig.device, problem);
    const Workspace workspace = placed.workspace(attention);
    MergeArgs parts{.out = placed.args.out, .lse = placed.args.lse};
    for (std::size_t n = 0; n < ranges.size(); ++n) {
      AttentionArgs args = placed.args;
      args.out = stage.zeros(bf16, shape_of(args.out));
      args.lse = stage.zeros(f32, shape_of(args.lse));
      if (n != sink_part) args.sinks = no_sinks;
      placed.batch.kv_indptr = stage.ints(ranges[n]);
      const auto turn = rig.exclusive();
      attention.run(attention.schedule(placed.batch, placed.capacity, workspace), args);
      parts.parts.push_back({args.out, args.lse});
    }
    merge.merge(parts);
    EXPECT_EQ(compare(problem, placed.result(), expected, row_tolerance(problem.spec)).fault, "") << sink_part;
  }
}

const bool sink_added = test::add_device_test("Merge", "CountsASinkOnce", check_sink_counted_once, Families::hopper);

TEST(MergeArguments, AreRefusedByName) {
  const Rig rig(Arch::sm_90a);
  Stage stage(rig);
  const Dispatch merge = rig.load({.heads = 3, .head_dim = 128}, Operation::merge);
  const Partial part{stage.up(stage.random(bf16, {2, 3, 128})), stage.up(stage.random(f32, {2, 3}))};
  EXPECT_TRUE(fails([&] { merge.merge({.out = part.out}); }, "parts has 0 entries"));
  EXPECT_TRUE(fails([&] { merge.merge({std::vector(17, part), part.out}); }, "parts has 17 entries"));
  EXPECT_TRUE(fails([&] { merge.merge({{part}}); }, "out is missing"));
  EXPECT_TRUE(fails([&] { merge.merge({{part, {part.out}}, part.out}); }, "parts[1].lse is missing"));
  EXPECT_TRUE(fails([&] { merge.merge({{part}, part.out.slice(0, 0, 1)}); }, "parts[0].out has shape [2, 3, 128]"));
}

}  // namespace
}  // namespace attnjit::cache_test
