#include <numeric>

#include "c/harness.h"

namespace attnjit::c_test {
namespace {

/// Eight pages of four tokens in the emulator, whose tables and storage can be read directly.
class Pages : public testing::Test {
 protected:
  CPagedCache make(const char* mask = "{}") {
    const std::string spec = R"({"heads": 1, "head_dim": 8, "page_size": 4, "mask": )" + std::string(mask) + "}";
    return get<CPagedCache>(attnjit_paged_cache_create, spec.c_str(), &options);
  }

  static void extend(attnjit_paged_cache* cache, const std::vector<attnjit_extension>& step) {
    call(attnjit_paged_cache_extend, cache, step.data(), c::count_of(step), nullptr);
  }

  static std::vector<int> pages_of(const attnjit_paged_cache* cache, attnjit_request_id id) {
    int count = get<int>(attnjit_paged_cache_pages, cache, id, nullptr, 0);
    std::vector<int> pages(count);
    EXPECT_TRUE(ok(attnjit_paged_cache_pages(cache, id, pages.data(), count, &count)));
    return pages;
  }

  static std::vector<int> first(int count, const attnjit_tensor& tensor) {
    const int* values = static_cast<const int*>(tensor.data);
    return {values, values + count};
  }

  const attnjit_emulator_options usual{.struct_size = sizeof usual};
  const CEmulator emulator = get<CEmulator>(attnjit_emulator_create, &usual);
  attnjit_paged_cache_options options{.struct_size = sizeof options,
                                      .pages = 8,
                                      .requests = 3,
                                      .max_len = 40,
                                      .device = get<const attnjit_device*>(attnjit_emulator_device, emulator)};
};

constexpr attnjit_request_id wide_id = std::int64_t{1} << 40;

TEST_F(Pages, AreHandedOutAndTakenBack) {
  const CPagedCache cache = make();
  const auto batch = get<attnjit_batch>(attnjit_paged_cache_batch, cache);
  EXPECT_EQ(batch.q_lens.rank, 0);
  call(attnjit_paged_cache_admit, cache, wide_id);
  call(attnjit_paged_cache_admit, cache, 0);
  EXPECT_EQ(get<int>(attnjit_paged_cache_free_requests, cache), 1);

  const attnjit_extension step[] = {{wide_id, 9}, {0, 2}};
  EXPECT_EQ(get<int>(attnjit_paged_cache_pages_needed, cache, step, 2), 4);
  EXPECT_EQ(get<int>(attnjit_paged_cache_fits, cache, step, 2), 1);
  extend(cache, {step[0], step[1]});
  EXPECT_EQ(get<int>(attnjit_paged_cache_free_pages, cache), 4);
  EXPECT_EQ(first(3, batch.q_indptr), (std::vector{0, 9, 11}));
  EXPECT_EQ(first(2, batch.last_page_len), (std::vector{1, 2}));
  EXPECT_EQ(first(3, batch.page_indices), pages_of(cache, wide_id));

  const attnjit_extension large{0, 30};
  EXPECT_EQ(get<int>(attnjit_paged_cache_fits, cache, &large, 1), 0);
  EXPECT_TRUE(refused(attnjit_paged_cache_extend(cache, &large, 1, nullptr), "pages", ATTNJIT_ERROR_OUT_OF_PAGES));
  EXPECT_TRUE(refused(attnjit_paged_cache_extend(cache, &large, -1, nullptr), "step has a count of -1"));

  call(attnjit_paged_cache_truncate, cache, wide_id, 5);
  EXPECT_EQ(get<int>(attnjit_paged_cache_length, cache, wide_id), 5);
  call(attnjit_paged_cache_free, cache, wide_id);
  EXPECT_EQ(get<int>(attnjit_paged_cache_contains, cache, wide_id), 0);
  EXPECT_EQ(get<int>(attnjit_paged_cache_contains, cache, 0), 1);
}

TEST_F(Pages, OnlyAsManyAreWrittenAsThereIsRoomFor) {
  const CPagedCache cache = make();
  call(attnjit_paged_cache_admit, cache, 0);
  extend(cache, {{0, 9}});
  int pages[] = {-7, -7};
  int count = 0;
  EXPECT_TRUE(ok(attnjit_paged_cache_pages(cache, 0, pages, 1, &count)));
  EXPECT_EQ(std::tuple(count, pages[0], pages[1]), std::tuple(3, pages_of(cache, 0)[0], -7));
  EXPECT_TRUE(refused(attnjit_paged_cache_pages(cache, 0, nullptr, 1, &count), "pages is null"));
}

TEST_F(Pages, OfAKeptPrefixAreShared) {
  const CPagedCache cache = make();
  call(attnjit_paged_cache_admit, cache, 1);
  extend(cache, {{1, 9}});
  const std::vector<int> original = pages_of(cache, 1);
  call(attnjit_paged_cache_keep_prefix, cache, wide_id, 1, 8);
  call(attnjit_paged_cache_free, cache, 1);
  EXPECT_EQ(get<int>(attnjit_paged_cache_free_requests, cache), 3);
  call(attnjit_paged_cache_admit_with_prefix, cache, 2, wide_id, 4);
  EXPECT_EQ(pages_of(cache, 2), std::vector{original[0]});
}

TEST_F(Pages, AcceptMovesTokensAlongTheNamedDimension) {
  auto* values = static_cast<float*>(get<void*>(attnjit_emulator_allocate, emulator, sizeof(float[8][4][4][4])));
  std::iota(values, values + 8 * 64, 0.0F);
  const attnjit_tensor storage{.data = values, .dtype = ATTNJIT_DTYPE_F32, .rank = 4, .shape = {8, 4, 4, 4}};
  options.storage = &storage;
  options.storage_count = 1;
  options.token_dim = 2;
  const CPagedCache cache = make();
  call(attnjit_paged_cache_admit, cache, 1);
  extend(cache, {{1, 4}});

  const int accepted[] = {0, 2};
  attnjit_draft draft{.id = 1, .tokens = 3, .accepted_count = 2};
  EXPECT_TRUE(refused(attnjit_paged_cache_accept(cache, &draft, 1, nullptr), "drafts[0]: accepted is null"));
  draft.accepted = accepted;
  call(attnjit_paged_cache_accept, cache, &draft, 1, nullptr);
  EXPECT_EQ(get<int>(attnjit_paged_cache_length, cache, 1), 3);
  const int page = pages_of(cache, 1)[0] * 64;
  EXPECT_EQ(values[page + 2 * 4], page + 3 * 4);
}

TEST_F(Pages, TheOtherOptionsApply) {
  options.padded = 1;
  options.rollback_tokens = 8;
  const CPagedCache cache = make(R"({"window": 2})");
  EXPECT_EQ(get<attnjit_batch>(attnjit_paged_cache_batch, cache).q_lens.rank, 1);
  call(attnjit_paged_cache_admit, cache, 1);
  extend(cache, {{1, 16}});
  extend(cache, {{1, 1}});
  EXPECT_EQ(std::ranges::count(pages_of(cache, 1), -1), 1);
}

}  // namespace
}  // namespace attnjit::c_test
