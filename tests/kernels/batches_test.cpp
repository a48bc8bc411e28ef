// Every form that a batch and its tensors can take, and every way to declare a capacity.
#include "kernels/check.h"
#include "reference/numbers.h"

namespace attnjit::test {
namespace {

using reference::CacheLayout;
using reference::KeyForm;
using reference::QueryLayout;

// Pages of 16 and contiguous keys go through TMA on Hopper, and pages of 1 through cp.async.
constexpr const char* paged = "";
constexpr const char* page_1 = R"("page_size": 1)";
constexpr const char* unpaged = R"("page_size": 0)";

struct Form {
  const char* name;
  const char* members;
  ProblemOptions options{};
};

const Form forms[] = {
    {"BlockTable", paged},
    {"Csr", paged, {.keys = KeyForm::csr, .offset = 5, .padding_rows = 3}},
    {"Hnd", paged, {.cache = CacheLayout::hnd, .lse = false}},
    {"JointKv", paged, {.joint_kv = true, .fused_qkv = true}},
    {"JointHnd", paged, {.cache = CacheLayout::hnd, .joint_kv = true}},
    {"OwnVTable", paged, {.own_v_table = true, .queries = QueryLayout::bshd}},
    {"OwnVCsr", paged, {.keys = KeyForm::csr, .own_v_table = true, .queries = QueryLayout::sbhd, .padding_rows = 2}},
    {"DeadRequests", paged, {.padding_rows = 70, .dead_requests = 3}},
    {"DeadPaddedRequests", paged, {.queries = QueryLayout::bshd, .dead_requests = 2}},
    {"PaddingLeftAlone", paged, {.offset = 2, .padding_rows = 5, .zero_padding = false}},
    {"PaddedRowsLeftAlone", paged, {.queries = QueryLayout::sbhd, .dead_requests = 1, .zero_padding = false}},
    {"Page1Csr", page_1, {.keys = KeyForm::csr, .offset = 1, .dead_requests = 1}},
    {"Page1OwnVTable", page_1, {.cache = CacheLayout::hnd, .joint_kv = true, .own_v_table = true}},
    {"Contiguous", unpaged, {.offset = 7, .padding_rows = 1}},
    {"ContiguousHnd", unpaged, {.cache = CacheLayout::hnd, .dead_requests = 2}},
    {"Linear", unpaged, {.keys = KeyForm::linear, .cache = CacheLayout::hnd, .queries = QueryLayout::bshd}},
    {"LinearRows", unpaged, {.keys = KeyForm::linear_rows, .joint_kv = true, .dead_requests = 1}},
};

const bool batches_tests_added = [] {
  for (const Form& form : forms) {
    add_device_test("Batches", form.name, [&form](const Rig& rig) {
      EXPECT_TRUE(computes(rig, generate(spec_with(form.members), mixed_batch(rig), form.options)));
    });
  }
  return true;
}();

DEVICE_TEST(Batches, FusedQkv) {
  EXPECT_TRUE(computes(rig, generate(spec_with(unpaged), {{130, 130}, {1, 1}, {17, 17}}, {.fused_qkv = true})));
}

DEVICE_TEST(Batches, EveryLengthAroundATile) {
  Requests requests;
  for (const int q_len : {1, 2, 4, 5, 8, 9, 16, 17, 32, 33}) requests.push_back({q_len, 120 + q_len});
  for (const int kv_len : {15, 16, 17, 63, 64, 65, 127, 128, 129, 256, 257}) requests.push_back({1, kv_len});
  for (const char* members : {paged, page_1, unpaged})
    EXPECT_TRUE(computes(rig, generate(spec_with(members), requests)));
}

DEVICE_TEST(Batches, ZeroIsALegalLength) {
  const Requests batches[] = {{{0, 5}, {1, 3}, {0, 0}, {1, 40}}, {{3, 0}, {1, 0}, {70, 0}}, {{0, 0}, {0, 7}}, {}};
  for (const Requests& requests : batches) {
    EXPECT_TRUE(computes(rig, generate(spec_with(paged), requests)));
    EXPECT_TRUE(computes(rig, generate(spec_with(paged), requests, {.keys = KeyForm::csr, .padding_rows = 2})));
    EXPECT_TRUE(computes(rig, generate(spec_with(unpaged), requests)));
    EXPECT_TRUE(
        computes(rig, generate(spec_with(unpaged), requests, {.keys = KeyForm::linear, .queries = QueryLayout::bshd})));
  }
  EXPECT_TRUE(computes(rig, generate(spec_with(), {}, {.padding_rows = 4, .dead_requests = 4})));
}

DEVICE_TEST(Batches, ATableOfExactlyTwoEntries) {
  for (const int q_len : {1, 17}) EXPECT_TRUE(computes(rig, generate(spec_with(), {{q_len, 17}})));
}

// The scheduler sorts tiles by their share of the longest one's steps, and some shares lie right between two buckets.
DEVICE_TEST(Batches, EveryShareOfTheLongestRequest) {
  const Spec spec = spec_with(R"("heads": 1, "kv_heads": 1, "head_dim": 8)");
  for (int longest = rig.large() ? 1 : 6; longest <= (rig.large() ? 36 : 6); ++longest) {
    Requests requests;
    for (int tiles = 1; tiles <= longest; ++tiles) requests.push_back({longest % 4 == 0 ? 65 : 1, 128 * tiles});
    Problem problem = generate(spec, requests);
    problem.capacity.splits = 1;
    EXPECT_TRUE(computes(rig, problem)) << longest << " tiles";
  }
}

Requests many_short_requests(int count) {
  Requests requests;
  for (int i = 0; i < count; ++i) requests.push_back({i % 97 == 5 ? 20 : 1, i % 97 == 5 ? 23 : 1 + i % 4});
  return requests;
}

DEVICE_TEST(Batches, Requests528) {
  EXPECT_TRUE(computes(rig, generate(spec_with(page_1), many_short_requests(528), {.keys = KeyForm::csr})));
}

DEVICE_TEST(Batches, Requests66000) {
  if (!settings().runs_slow_cases()) GTEST_SKIP() << "it needs a GPU, or ATTNJIT_TEST_SLOW=1";
  const Spec spec = spec_with(R"("heads": 2, "kv_heads": 1, "head_dim": 64, "page_size": 1)");
  EXPECT_TRUE(computes(rig, generate(spec, many_short_requests(66000), {.keys = KeyForm::csr})));
}

constexpr std::int64_t far_elements = std::int64_t{1} << 32;
constexpr std::int64_t far_bytes = 2 * far_elements + (64 << 20);

// Copies between two tensors whose dimensions after the first are dense.
void copy_slices(const Rig& rig, const Tensor& to, const Tensor& from) {
  const std::int64_t bytes = from.select(0, 0).elements() * reference::element_bytes(from.dtype);
  for (std::int64_t i = 0; i < from.shape[0]; ++i) {
    rig.device->copy(to.select(0, i).data, from.select(0, i).data, bytes, nullptr);
  }
}

DEVICE_TEST(IndexWidth, StridesReachPast32Bits) {
  if (settings().small) GTEST_SKIP() << "it needs 8 GiB";
  for (const char* members : {paged, page_1, unpaged}) {
    const Problem problem = generate(spec_with(members), {{1, 150}, {40, 70}, {2, 33}});
    const reference::Expected expected = reference::attend(problem);
    const Dispatch attention = rig.load(problem.spec);
    const auto turn = rig.exclusive();
    DeviceProblem placed(rig.device, problem);
    void* const room = placed.memory.allocate(far_bytes + far_elements / 2);
    for (const auto member : {&AttentionArgs::q, &AttentionArgs::k, &AttentionArgs::v, &AttentionArgs::out}) {
      placed.poison_outputs();
      AttentionArgs args = placed.args;
      Tensor& spread = args.*member;
      spread.data = room;
      spread.strides[0] = far_elements / 4 * 5 / spread.shape[0] / 64 * 64;
      copy_slices(rig, spread, placed.args.*member);
      attention.run(attention.schedule(placed.batch, placed.capacity, placed.workspace(attention)), args);
      if (member == &AttentionArgs::out) copy_slices(rig, placed.args.out, spread);
      EXPECT_TRUE(matches(problem, placed.result(), expected));
    }
  }
}

// K and V move to the far end of one cache of over 2^32 elements, so that page ids or offsets are what is large.
DEVICE_TEST(IndexWidth, KeysLiePast32Bits) {
  if (settings().small) GTEST_SKIP() << "it needs 8 GiB";
  for (const char* members : {paged, page_1, unpaged}) {
    for (const std::int64_t distance : {far_elements / 2, far_elements}) {
      const Problem problem = generate(spec_with(members), {{1, 150}, {40, 70}},
                                       {.keys = members == unpaged ? KeyForm::contiguous : KeyForm::csr});
      const reference::Expected expected = reference::attend(problem);
      const std::int64_t slots = problem.args.k.shape[0];
      const std::int64_t shift = distance / problem.args.k.strides[0] - slots / 2;
      const Tensor& ids = members == unpaged ? problem.batch.kv_indptr : problem.batch.page_indices;
      for (int i = 0; i < ids.shape[0]; ++i) reference::set(ids, {i}, reference::get(ids, {i}) + shift);

      const Dispatch attention = rig.load(problem.spec);
      const auto turn = rig.exclusive();
      DeviceProblem placed(rig.device, problem);
      Tensor room = placed.args.k;
      room.data = placed.memory.allocate(far_bytes);
      room.shape[0] = shift + 2 * slots;
      for (const auto& [cache, start] : {std::pair{&placed.args.k, std::int64_t{0}}, {&placed.args.v, slots}}) {
        const Tensor far = room.slice(0, start, start + shift + slots);
        copy_slices(rig, far.slice(0, shift, shift + slots), *cache);
        *cache = far;
      }
      EXPECT_TRUE(matches(problem, run(rig, attention, placed), expected));
    }
  }
}

// Runs one problem under each capacity, which differs from the exact one in its optional fields or is larger.
void expect_capacities_serve(const Rig& rig, const Problem& problem, const std::vector<Capacity>& capacities) {
  const Dispatch attention = rig.load(problem.spec);
  DeviceProblem placed(rig.device, problem);
  const reference::Expected expected = expected_of(rig, problem, placed);
  for (std::size_t i = 0; i < capacities.size(); ++i) {
    placed.capacity = capacities[i];
    placed.capacity.requests += problem.capacity.requests;
    placed.capacity.query_tokens += problem.capacity.query_tokens;
    EXPECT_TRUE(matches(problem, run(rig, attention, placed), expected)) << "capacity " << i;
  }
}

const std::vector<Capacity> forced_splits = {{}, {.splits = 1}, {.splits = 2}, {.splits = 7}, {.splits = 1000}};

DEVICE_TEST(Splits, AnyCountGivesTheResult) {
  const Requests requests = {{1, rig.large() ? 40000 : 2100}, {2, 700}, {1, 1}, {1, 0}, {40, 1000}};
  expect_capacities_serve(rig, generate(spec_with(), requests), forced_splits);
}

// The window leaves the first keys to no query, and a split of one query's keys may be empty for the next query.
DEVICE_TEST(Splits, ASinkCountsOnceBehindAWindow) {
  const Spec spec = spec_with(R"("heads": 4, "sinks": true, "mask": {"causal": false, "window": 334})");
  const Requests requests = {{300, 4096}, {1, 4096}, {4, 591}, {1, 0}};
  expect_capacities_serve(rig, generate(spec, requests, {.min_sink = 3}), forced_splits);
}

DEVICE_TEST(Capacities, FewerMultiprocessorsAndSpareRoom) {
  expect_capacities_serve(rig, generate(spec_with(), mixed_batch(rig)),
                          {{.max_sms = 1}, {.max_sms = 3, .splits = 5}, {.requests = 250, .query_tokens = 8000}});
}

DEVICE_TEST(Capacities, AnExactLongestQuery) {
  for (const int q_len : {1, 4, 16, 17, 50}) {
    expect_capacities_serve(rig, generate(spec_with(), {{1, 300}, {q_len, 200}}), {{.max_q_len = q_len}});
  }
}

DEVICE_TEST(Capacities, AServingWorkspaceIsUnder64MiB) {
  const Spec spec = rig.large() ? spec_with(R"("heads": 32, "kv_heads": 8)") : spec_with();
  EXPECT_LT(rig.load(spec).workspace_bytes({.requests = 256, .query_tokens = 8192}), std::size_t{64} << 20);
}

}  // namespace
}  // namespace attnjit::test
