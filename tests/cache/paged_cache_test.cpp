#include <algorithm>
#include <iterator>
#include <numeric>

#include "cache/stage.h"

namespace attnjit::cache_test {
namespace {

using Ints = std::vector<int>;

Spec layer(const Mask& mask = {}) { return {.heads = 1, .head_dim = 8, .page_size = 4, .mask = mask}; }

const Rig& rig() {
  static const Rig one(Arch::sm_90a);
  return one;
}

Ints read(const Tensor& tensor) { return read_ints(rig(), tensor); }

/// A tensor on the device whose elements count from 0.
Tensor counting(Stage& stage, const Shape& shape) {
  Ints values(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()));
  std::iota(values.begin(), values.end(), 0);
  return stage.ints(values, shape);
}

TEST(PagedCacheTest, TablesListTheStepAtFixedAddresses) {
  PagedCache cache(layer(), {.pages = 8, .requests = 3, .max_len = 12, .device = rig().device});
  const Batch before = cache.batch();
  EXPECT_EQ(read(before.live_requests), Ints{0});
  cache.admit(70);
  cache.admit(-5);
  cache.extend({{70, 5}, {-5, 4}});
  const Batch& batch = cache.extend({{-5, 1}, {70, 3}});

  EXPECT_EQ(batch.page_indices.data, before.page_indices.data);
  EXPECT_EQ(batch.page_indices.shape, before.page_indices.shape);
  EXPECT_EQ(read(before.live_requests), Ints{2});
  EXPECT_EQ(read(before.q_indptr), (Ints{0, 1, 4, 4}));
  EXPECT_EQ(read(before.page_indptr), (Ints{0, 2, 4, 4}));
  EXPECT_EQ(read(before.last_page_len), (Ints{1, 4, 0}));
  EXPECT_EQ(read(before.page_indices.slice(0, 0, 4)), (Ints{2, 3, 0, 1}));
  EXPECT_EQ(cache.free_pages(), 4);
  EXPECT_EQ(cache.free_requests(), 1);
}

TEST(PagedCacheTest, APaddedBatchHasLengths) {
  PagedCache cache(layer(), {.pages = 8, .requests = 3, .max_len = 12, .padded = true, .device = rig().device});
  cache.admit(1);
  cache.admit(2);
  const Batch& batch = cache.extend({{1, 0}, {2, 7}});
  EXPECT_FALSE(batch.q_indptr);
  EXPECT_EQ(read(batch.q_lens), (Ints{0, 7, 0}));
  EXPECT_EQ(read(batch.page_indptr), (Ints{0, 0, 2, 2}));
}

TEST(PagedCacheTest, RunningOutChangesNothing) {
  PagedCache cache(layer(), {.pages = 3, .requests = 2, .max_len = 99, .device = rig().device});
  cache.admit(1);
  cache.admit(2);
  cache.extend({{1, 4}});
  EXPECT_FALSE(cache.fits({{1, 1}, {2, 5}}));
  EXPECT_TRUE(fails(
      [&] {
        cache.extend({{1, 1}, {2, 5}});
      },
      "needs 3 more pages, and 2 of the 3", ErrorCode::out_of_pages));
  EXPECT_TRUE(fails([&] { cache.admit(3); }, "all 2 are taken", ErrorCode::out_of_pages));
  EXPECT_EQ(cache.length(1), 4);
  EXPECT_EQ(cache.free_pages(), 2);
  EXPECT_EQ(read(cache.batch().q_indptr), (Ints{0, 4, 4}));
  cache.free(1);
  EXPECT_FALSE(cache.contains(1));
  EXPECT_TRUE(cache.fits({{2, 12}}));
}

TEST(PagedCacheTest, AWindowGivesBackPassedPagesAndKeepsTheSinkTokens) {
  PagedCache cache(layer({.window = 6, .sink_tokens = 2}),
                   {.pages = 4, .requests = 2, .max_len = 999, .device = rig().device});
  cache.admit(1);
  cache.extend({{1, 12}});
  cache.extend({{1, 1}});  // This query, at 12, still sees key 7.
  EXPECT_EQ(cache.pages(1), (Ints{0, 1, 2, 3}));
  cache.extend({{1, 1}});
  EXPECT_EQ(cache.pages(1), (Ints{0, -1, 2, 3}));
  EXPECT_TRUE(fails([&] { cache.admit(2, {.of = 1, .tokens = 12}); }, "accepted: 13 to 14"));
  while (cache.length(1) < 999) cache.extend({{1, 1}});
  EXPECT_EQ(cache.pages(1).front(), 0);
}

TEST(PagedCacheTest, TruncatingGivesBackPages) {
  PagedCache cache(layer({.window = 2}),
                   {.pages = 8, .requests = 2, .max_len = 99, .device = rig().device, .rollback_tokens = 4});
  cache.admit(1);
  cache.extend({{1, 16}});
  cache.extend({{1, 3}});
  EXPECT_EQ(cache.pages(1), (Ints{-1, -1, 2, 3, 1}));
  EXPECT_TRUE(fails([&] { cache.truncate(1, 8); }, "accepted: 9 to 19"));
  EXPECT_TRUE(fails([&] { cache.truncate(1, 20); }, "tokens is 20"));
  cache.admit(2, {1, 16});
  EXPECT_TRUE(fails([&] { cache.truncate(1, 14); }, "needs the option storage"));
  cache.free(2);
  cache.truncate(1, 10);
  EXPECT_EQ(cache.pages(1), (Ints{-1, -1, 2}));
  EXPECT_EQ(cache.free_pages(), 7);
  EXPECT_EQ(read(cache.extend({{1, 1}}).last_page_len), (Ints{3, 0}));
  cache.truncate(1, 0);
  EXPECT_EQ(cache.free_pages(), 8);
}

// Entries stay on the device, while requests grow, shrink, fork, change places and sit steps out.
TEST(PagedCacheTest, LongTablesHoldEveryRequestsPages) {
  for (const Mask& mask : {Mask{}, Mask{.window = 50000, .sink_tokens = 6}}) {
    Stage stage{rig()};
    constexpr int pages = 150000;
    PagedCache cache(layer(mask), {.pages = pages,
                                   .requests = 6,
                                   .max_len = 90000,
                                   .storage = {stage.zeros(DType::int32, {pages, 1})},
                                   .device = rig().device,
                                   .rollback_tokens = 400});
    std::uint64_t draws = 0;
    const auto below = [&](int count) { return static_cast<int>(random_bits(7, draws++) % count); };
    for (int turn = 0; turn < 200; ++turn) {
      if (const RequestId id = below(30); cache.contains(id)) cache.free(id);
      std::vector<Extension> step;
      for (RequestId id = 0; id < 6; ++id) {
        const bool fresh = !cache.contains(id);
        if (fresh && cache.contains(id - 1) && below(2) == 0) {
          cache.admit(id, {id - 1, cache.length(id - 1)});
        } else if (fresh) {
          cache.admit(id);
        }
        if (below(6) == 0) cache.truncate(id, std::max(cache.length(id) - below(9), 0));
        if (below(12) > 0) step.push_back({id, cache.length(id) == 0 ? below(80000) : below(9)});
      }
      if (below(4) == 0) std::ranges::reverse(step);
      const Batch& batch = cache.extend(step);
      Ints expected;
      for (const Extension& each : step) std::ranges::copy(cache.pages(each.id), std::back_inserter(expected));
      ASSERT_EQ(read(batch.page_indptr).back(), std::ssize(expected));
      ASSERT_TRUE(read(batch.page_indices.slice(0, 0, std::ssize(expected))) == expected) << "turn " << turn;
    }
  }
}

TEST(PagedCacheTest, AKeptPrefixTakesNoSlotAndOutlivesItsRequest) {
  PagedCache cache(layer(), {.pages = 4, .requests = 1, .max_len = 99, .device = rig().device});
  cache.admit(1);
  cache.extend({{1, 10}});
  EXPECT_TRUE(fails([&] { cache.keep_prefix(9, {1, 7}); }, "needs the option storage"));
  cache.keep_prefix(9, {1, 8});
  cache.free(1);
  EXPECT_EQ(cache.free_pages(), 2);
  EXPECT_TRUE(fails([&] { cache.admit(9); }, "kept prefix 9 is in the cache already"));
  cache.admit(2, {9, 4});
  EXPECT_EQ(cache.pages_needed({{2, 9}}), 3);
  cache.free(9);
  EXPECT_EQ(cache.free_requests(), 0);
  EXPECT_EQ(read(cache.extend({{2, 9}}).page_indices.slice(0, 0, 4)), (Ints{0, 1, 2, 3}));
}

TEST(PagedCacheTest, AcceptedTokensMoveAlongTheDimensionThatIsNamed) {
  Stage stage{rig()};
  const Tensor pool = counting(stage, {2, 4, 4});
  PagedCacheOptions options{.pages = 2, .requests = 1, .max_len = 8, .storage = {pool}, .device = rig().device};
  EXPECT_TRUE(fails([&] { PagedCache(layer(), options).accept({}); }, "name the tokens' in the option token_dim"));
  options.token_dim = 2;
  PagedCache cache(layer(), options);
  cache.admit(1);
  cache.extend({{1, 7}});
  cache.accept({{.id = 1, .tokens = 6, .accepted = {0, 2, 5}}});
  EXPECT_EQ(cache.length(1), 4);
  EXPECT_EQ(cache.free_pages(), 1);
  EXPECT_EQ(read(pool.slice(0, 0, 1)), (Ints{0, 1, 3, 18, 4, 5, 7, 22, 8, 9, 11, 26, 12, 13, 15, 30}));
}

TEST(PagedCacheTest, WideRowsAndLongDraftsMoveWhole) {
  // The first has rows of several blocks, and the second more moves than one launch takes.
  for (const auto& [page_size, width, pages] : {std::tuple{2, 9000, 3}, {1, 1, 70000}}) {
    Stage stage{rig()};
    const int tokens = pages * page_size;
    const Tensor pool = counting(stage, {pages, page_size, width});
    PagedCache cache({.heads = 1, .head_dim = 8, .page_size = page_size},
                     {.pages = pages, .requests = 1, .max_len = tokens, .storage = {pool}, .device = rig().device});
    cache.admit(1);
    cache.extend({{1, tokens}});
    Ints all_but_first(tokens - 1), expected(pool.elements() - width);
    std::iota(all_but_first.begin(), all_but_first.end(), 1);
    std::iota(expected.begin(), expected.end(), width);
    cache.accept({{1, tokens, all_but_first}});
    EXPECT_TRUE(std::ranges::equal(expected, std::span<const int>(read(pool)).first(expected.size()))) << width;
  }
}

TEST(PagedCacheTest, RefusesDraftsThatItCannotMove) {
  Stage stage{rig()};
  const Tensor joint = counting(stage, {4, 2, 4, 3});
  const auto accept = [](std::vector<Tensor> storage, const Draft& draft, int token_dim = 0) {
    PagedCache cache(layer(), {4, 1, 8, false, std::move(storage), rig().device, 0, token_dim});
    cache.admit(1);
    cache.extend({{1, 6}});
    cache.accept({draft});
  };
  const Draft good{1, 4, {0, 2}};
  EXPECT_TRUE(fails([&] { accept({}, good); }, "storage is empty"));
  EXPECT_TRUE(fails([&] { accept({counting(stage, {4, 24})}, good); }, "[4, 24], with 0 dimensions of page_size"));
  EXPECT_TRUE(fails([&] { accept({joint, joint.select(1, 1)}, good); }, "storage[1] overlaps"));
  EXPECT_TRUE(fails([&] { accept({joint}, good, 1); }, "token_dim is 1, and storage[0] has the shape [4, 2, 4, 3]"));
  EXPECT_TRUE(fails([&] { accept({joint}, good, -1); }, "token_dim is -1"));
  EXPECT_TRUE(fails([&] { accept({joint}, {2, 4, {0}}); }, "request 2 is not in the cache"));
  EXPECT_TRUE(fails([&] { accept({joint}, {1, 7, {0}}); }, "has 7 tokens; accepted: 0 to 6"));
  EXPECT_TRUE(fails([&] { accept({joint}, {1, 4, {-1}}); }, "accepted[0] of request 1 is -1"));
  EXPECT_TRUE(fails([&] { accept({joint}, {1, 4, {2, 2}}); }, "accepted[1] of request 1 is 2"));
  EXPECT_TRUE(fails([&] { accept({joint}, {1, 4, {0, 4}}); }, "accepted[1] of request 1 is 4"));
  EXPECT_NO_THROW(accept({counting(stage, {4, 2, 4, 4})}, good)) << "the channels are as many as a page's tokens";
}

TEST(PagedCacheTest, RefusesMistakesByName) {
  const auto make = [](const Spec& spec, PagedCacheOptions options) {
    options.device = rig().device;
    return PagedCache(spec, options);
  };
  Stage stage{rig()};
  const Tensor pool = stage.up(stage.host.allocate(DType::f16, {4, 4, 1, 16}));
  EXPECT_TRUE(fails([&] { make({.heads = 1, .head_dim = 8}, {4, 4, 4}); }, "page_size is 0"));
  EXPECT_TRUE(fails([&] { make(layer(), {0, 4, 4}); }, "pages is 0"));
  EXPECT_TRUE(fails([&] { make(layer(), {4, 1 << 20, 1 << 20}); }, "2^31 entries"));
  EXPECT_TRUE(fails([&] { make(layer(), {5, 4, 4, false, {pool}}); }, "storage[0] has rank 4 and 4 pages"));
  EXPECT_TRUE(fails([&] { make(layer(), {4, 4, 4, false, {pool, pool.slice(3, 0, 8)}}); }, "storage[1] spreads"));

  PagedCache cache = make(layer(), {4, 4, 8});
  cache.admit(1);
  cache.extend({{1, 6}});
  EXPECT_TRUE(fails([&] { cache.admit(1); }, "request 1 is in the cache already"));
  EXPECT_TRUE(fails([&] { cache.free(2); }, "request 2 is not in the cache"));
  EXPECT_TRUE(fails([&] { cache.extend({{1, 3}}); }, "accepted: 0 to 2"));
  EXPECT_TRUE(fails([&] { cache.extend({{1, -1}}); }, "grow by -1"));
  EXPECT_TRUE(fails([&] { cache.extend({{1, 1}, {1, 1}}); }, "twice"));
  EXPECT_TRUE(fails([&] { cache.admit(2, {1, 7}); }, "prefix.tokens is 7"));
  EXPECT_TRUE(fails([&] { cache.admit(2, {1, 5}); }, "needs the option storage"));
  EXPECT_FALSE(cache.contains(2));
}

}  // namespace
}  // namespace attnjit::cache_test
