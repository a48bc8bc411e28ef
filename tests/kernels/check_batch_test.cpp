// `Dispatch::check` accepts every valid batch, and names the first request of a bad one.
#include "attnjit/error.h"
#include "kernels/check.h"

namespace attnjit::test {
namespace {

using reference::KeyForm;

const Requests checked_requests = {{1, 40}, {0, 0}, {20, 70}, {3, 900}};

/// The message that `check` throws, or nothing.
std::string verdict(const Rig& rig, const Problem& problem) {
  const Dispatch checker = rig.load(problem.spec, Operation::check);
  const auto turn = rig.exclusive();
  const DeviceProblem placed(rig.device, problem);
  try {
    checker.check(placed.batch, placed.args);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    return error.what();
  }
  return "";
}

int& entry(const Tensor& tensor, std::int64_t index) { return static_cast<int*>(tensor.data)[index]; }

struct Damage {
  KeyForm keys;
  void (*make)(const Batch&);
  const char* message;  ///< How it starts.
};

const Damage damages[] = {
    {KeyForm::block_table, [](const Batch& b) { entry(b.kv_lens, 2) = -1; }, "request 2: its length in kv_lens is -1;"},
    {KeyForm::block_table, [](const Batch& b) { entry(b.kv_lens, 0) = 913; },
     "request 0: its length in kv_lens is 913; accepted: 0 to 912"},
    {KeyForm::block_table, [](const Batch& b) { entry(b.q_indptr, 4) = 25; },
     "request 3: its length by q_indptr is 4; accepted: 0 to 3"},
    {KeyForm::block_table,
     [](const Batch& b) { entry(b.page_table, 3 * 57 + 50) = entry(b.page_table, 3 * 57 + 33) = -7; },
     "request 3: its page 33 in page_table is -7;"},
    {KeyForm::block_table, [](const Batch& b) { entry(b.page_table, 3 * 57) = entry(b.page_table, 2 * 57 + 4) = 5000; },
     "request 2: its page 4 in page_table is 5000;"},
    {KeyForm::csr, [](const Batch& b) { entry(b.last_page_len, 0) = 17; },
     "request 0: its last_page_len is 17; accepted: 1 to 16"},
    {KeyForm::csr, [](const Batch& b) { entry(b.page_indices, 4) = 5000; },
     "request 2: its page 1 in page_indices is 5000;"},
    {KeyForm::contiguous, [](const Batch& b) { entry(b.kv_indptr, 4) = 50000; }, "request 3: its length by kv_indptr"},
    {KeyForm::linear_rows, [](const Batch& b) { entry(b.cache_rows, 2) = 99; },
     "request 2: its row of the cache is 99;"},
};

Spec spec_for(KeyForm keys) {
  return spec_with(keys == KeyForm::block_table || keys == KeyForm::csr ? "" : R"("page_size": 0)");
}

DEVICE_TEST(CheckBatch, NamesTheFirstBadRequest) {
  for (const Damage& damage : damages) {
    const Problem problem = generate(spec_for(damage.keys), checked_requests, {.keys = damage.keys});
    EXPECT_EQ(verdict(rig, problem), "");
    damage.make(problem.batch);
    const std::string message = verdict(rig, problem);
    EXPECT_TRUE(message.starts_with(damage.message)) << message << "\nshould start with\n" << damage.message;
  }
}

// The generator gives such pages wild ids, and such requests garbage.
DEVICE_TEST(CheckBatch, IgnoresPagesBehindTheWindowAndDeadRequests) {
  const Problem problem =
      generate(spec_with(R"("mask": {"window": 50, "custom": true})"), checked_requests, {.dead_requests = 2});
  EXPECT_EQ(verdict(rig, problem), "");
  entry(problem.args.mask_indptr, 3) = entry(problem.args.mask_indptr, 2) + 174;
  EXPECT_TRUE(verdict(rig, problem).starts_with("request 2: its count of bytes by mask_indptr is 174; accepted: 175"));
  Problem cut = problem;
  cut.args.mask_bits.shape[0] = entry(problem.args.mask_indptr, 2) + 50;
  EXPECT_EQ(verdict(rig, cut), "request 2: its mask needs 175 bytes, and mask_bits has 50 from its offset on");
  entry(problem.batch.live_requests, 0) = 7;
  EXPECT_EQ(verdict(rig, problem), "live_requests is 7; accepted: 0 to 6");
}

DEVICE_TEST(CheckBatch, NamesTwoSequencesWhoseNewTokensAreInOnePage) {
  const auto verdict_for = [&](const char* keys, const std::vector<int>& pages) {
    const Problem problem = generate(spec_with(keys), {{1, 40}, {2, 35}});
    std::ranges::copy(pages, &entry(problem.batch.page_table, 0));
    return verdict(rig, problem);
  };
  EXPECT_EQ(
      verdict_for("", {0, 1, 2, 0, 3, 2}),
      "requests 0 and 1 both write page 2; accepted: one writer, so copy what they share before either adds to it");
  EXPECT_TRUE(verdict_for("", {0, 1, 2, 3, 1, 2}).starts_with("requests 0 and 1 both write page 2"));
  EXPECT_EQ(verdict_for("", {0, 1, 2, 0, 1, 3}), "") << "a shared prefix";
  EXPECT_TRUE(verdict_for("", {0, 1, 2, 0, 1, 2}).starts_with("requests 0 and 1 both write page 2")) << "a fork";
  EXPECT_EQ(verdict_for("", {0, 1, 2, 2, 3, 4}), "") << "a page that one of them only reads";
  EXPECT_EQ(verdict_for(R"("mask": "none")", {0, 1, 2, 0, 3, 2}), "") << "cross attention";
  EXPECT_EQ(verdict_for(R"("mask": {"window": 10})", {-9, 1, 2, 99, 1, 3}), "") << "dead entries";
}

DEVICE_TEST(CheckBatch, NamesAUsedLengthPastTheNextOffset) {
  const Problem problem = generate(spec_for(KeyForm::contiguous), checked_requests, {.unused_rows = 2});
  EXPECT_EQ(verdict(rig, problem), "");
  entry(problem.batch.kv_lens, 2) = 73;
  EXPECT_EQ(verdict(rig, problem), "request 2: its length in kv_lens is 73; accepted: 0 to 72");
  entry(problem.batch.q_lens, 0) = 4;
  EXPECT_EQ(verdict(rig, problem), "request 0: its length in q_lens is 4; accepted: 0 to 3");
}

DEVICE_TEST(CheckBatch, NamesARangeThatReachesAMissingPageAndABiasThatIsTooSmall) {
  const auto range_of = [](int, int) { return reference::KeyRange{33, 60}; };
  Problem problem =
      generate(spec_with(R"("mask": {"range": true}, "bias": "f16")"), checked_requests, {.range_of = range_of});
  EXPECT_EQ(verdict(rig, problem), "");
  reference::set(problem.batch.key_ranges, {22, 1}, 65);
  EXPECT_TRUE(verdict(rig, problem).starts_with("request 3: its page 4 in page_table is"));
  problem.args.bias.shape[3] = 69;
  EXPECT_EQ(verdict(rig, problem), "request 2: its number of keys, which bias must cover, is 70; accepted: 0 to 69");
}

DEVICE_TEST(CheckBatch, NamesABadEntryOfAList) {
  const Spec spec = spec_with(R"("select": {"count": 40, "unit": 32, "queries": 16, "per": "kv_head"})");
  const auto entries_of = [](int, int, int) { return std::vector<int>{-5, 1}; };
  Problem problem = generate(spec, checked_requests, {.list_lens = true, .entries_of = entries_of});
  const auto verdict_with = [&](int first_entry) {
    reference::set(problem.args.selected, {2, 1, 1, 0}, first_entry);
    return verdict(rig, problem);
  };
  EXPECT_EQ(verdict_with(3), "request 2: entry 0 of list 1 of query 16 in selected is 3; accepted: -1 to 2");
  EXPECT_TRUE(verdict_with(1).ends_with("of list 1 of query 16 in selected is 1, as is another; accepted: no repeats"));
  EXPECT_TRUE(verdict_with(2).starts_with("request 2: its page 4 in page_table is"));
  EXPECT_EQ(verdict_with(-1), "");
  reference::set(problem.args.selected_lens, {3, 0, 0}, -1);
  EXPECT_EQ(verdict(rig, problem),
            "request 3: the length of list 0 of query 0 in selected_lens is -1; accepted: 0 to 40");
  problem.args.selected.shape[1] = problem.args.selected_lens.shape[1] = 1;
  EXPECT_TRUE(
      verdict(rig, problem).starts_with("request 2: its number of query blocks, which selected must cover, is 2"));
}

}  // namespace
}  // namespace attnjit::test
