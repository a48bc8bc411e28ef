// Decode requests whose page tables start alike take those keys together.
#include "kernels/check.h"

namespace attnjit::test {
namespace {

/// Adds `count` requests with `own` keys or a few more after the `shared` ones.
void add_group(Requests& requests, int count, int q_len, int shared, int own) {
  for (int n = 0; n < count; ++n) requests.push_back({q_len, shared + own + n * 7, n == 0 ? 0 : shared});
}

/// 5 + 2 * 2 + 2 tokens share keys. The others stand between them, or share too little, or are a prompt.
Requests several_groups() {
  Requests requests{{1, 700}};
  add_group(requests, 5, 1, 530, 1);
  requests.push_back({40, 600, 512});
  add_group(requests, 2, 2, 300, 150);
  add_group(requests, 3, 1, 200, 300);
  add_group(requests, 2, 1, 1000, 20);
  return requests;
}

DEVICE_TEST(SharedKeys, AreFoundInEachFormOfBatch) {
  using reference::KeyForm, reference::QueryLayout;
  const Dispatch attention = load_eager(rig, spec_with());
  const ProblemOptions batches[] = {
      {}, {.keys = KeyForm::csr, .offset = 3, .dead_requests = 2}, {.queries = QueryLayout::bshd}};
  for (const ProblemOptions& options : batches) {
    Problem problem = generate(attention.spec(), several_groups(), options);
    if (options.offset > 0) problem.capacity.splits = 3;
    EXPECT_EQ(checked_header(rig, attention, problem).count.members, 11);
  }
  EXPECT_EQ(
      checked_header(rig, attention, generate(attention.spec(), several_groups(), {.own_v_table = true})).count.members,
      0);
}

DEVICE_TEST(SharedKeys, KeepEachRequestsScalesAndOneSink) {
  const Spec spec = spec_with(R"("dtype": "fp8_e4m3", "page_size": 3, "sinks": true, "softcap": 30, "head_dim": 64)");
  const Problem problem = generate(spec, several_groups(), {.factors_by_request = true});
  EXPECT_EQ(checked_header(rig, load_eager(rig, spec), problem).count.members, 11);
}

DEVICE_TEST(SharedKeys, ServeLatents) {
  const Spec spec = spec_with(R"("heads": 4, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true,
                                 "dtype": "fp8_e4m3", "page_size": 64)");
  EXPECT_EQ(
      checked_header(rig, load_eager(rig, spec), generate(spec, several_groups(), {.split_q = true})).count.members,
      11);
}

// Four requests take one item in common, or two pairs one each.
DEVICE_TEST(SharedKeys, AreThoseThatSpareTheMost) {
  const Dispatch attention = load_eager(rig, spec_with());
  const auto wholes = [&](int of_all, int of_pairs) {
    Requests requests;
    for (int n = 0; n < 4; ++n) requests.push_back({1, of_pairs + 9, n % 2 == 0 ? of_all : of_pairs});
    return checked_header(rig, attention, generate(attention.spec(), requests)).count.wholes;
  };
  EXPECT_EQ(wholes(1024, 1280), 4 + 1);
  EXPECT_EQ(wholes(256, 1280), 4 + 2);
}

DEVICE_TEST(SharedKeys, FillSeveralItemsAsFarAsTheRoomGoes) {
  Requests requests;
  add_group(requests, rig.large() ? 1200 : 40, 1, 256, 1);
  const Dispatch attention = load_eager(rig, spec_with());
  const detail::WorkHeader header = checked_header(rig, attention, generate(attention.spec(), requests));
  EXPECT_GT(header.count.members, 16);
  EXPECT_EQ(header.count.members < std::ssize(requests), !rig.on_gpu || rig.large());
}

// Narrow keys under many heads save little, beside the cost of combining each head's row.
DEVICE_TEST(SharedKeys, AreTakenOnlyWhereThatPays) {
  const Spec spec = spec_with(R"("heads": 64, "kv_heads": 8, "head_dim": 64)");
  const Dispatch attention = rig.load(spec);
  const auto members = [&](int count, int shared) {
    Requests requests;
    add_group(requests, count, 1, shared, 1);
    return scheduled_header(rig, attention, generate(spec, requests, {.fill = false})).count.members;
  };
  EXPECT_EQ(members(40, 512), 0);
  EXPECT_EQ(members(4, 2048), 0);
  EXPECT_EQ(members(8, 4096), 8);
}

DEVICE_TEST(SharedKeys, MustBeEqualFromTheFirstPage) {
  const Dispatch attention = load_eager(rig, spec_with());
  const Problem problem = generate(attention.spec(), {{1, 600}, {1, 600, 512}});
  const Tensor& table = problem.batch.page_table;
  reference::set(table, {1, 3}, reference::get(table, {1, 33}));
  EXPECT_EQ(checked_header(rig, attention, problem).count.members, 0);
}

DEVICE_TEST(SharedKeys, AreLeftAloneUnderBatchInvariance) {
  const Problem problem = generate(spec_with(R"("batch_invariant": true)"), several_groups());
  EXPECT_EQ(checked_header(rig, rig.load(problem.spec), problem).count.members, 0);
}

}  // namespace
}  // namespace attnjit::test
