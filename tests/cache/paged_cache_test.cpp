#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "cache/stage.h"

namespace attnjit::cache_test {
namespace {

using Ints = std::vector<int>;

Spec layer(const Mask& mask = {}) { return {.heads = 1, .head_dim = 8, .page_size = 4, .mask = mask}; }

const Rig& rig() {
  static const Rig one(Arch::sm_90a);
  return one;
}

Ints read(const Tensor& tensor) {
  Ints values(tensor.elements());
  rig().device->download(values.data(), tensor.data, sizeof(int) * values.size(), nullptr);
  return values;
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

// Long runs of entries stay or move on the device, while requests grow, shrink, fork, change places and sit steps out.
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

/// Random admissions, forks, steps, rollbacks and frees. Each token is a number of its own, stored where the tables
/// say.
class PagedCacheModel : public testing::TestWithParam<int> {
 protected:
  static constexpr int pages = 14;
  static constexpr int max_len = 60;
  const Mask mask = GetParam() == 0 ? Mask{} : Mask{.window = GetParam(), .sink_tokens = GetParam() % 6};
  const int rollback = GetParam() % 4 * 2;
  Stage stage{rig()};
  const Tensor pool = stage.up(stage.host.allocate(DType::int32, {pages, 4}));
  PagedCache cache{layer(mask),
                   {.pages = pages,
                    .requests = 5,
                    .max_len = max_len,
                    .storage = {pool},
                    .device = rig().device,
                    .rollback_tokens = rollback}};
  std::map<RequestId, Ints> tokens;
  std::map<RequestId, int> longest;  // That it has been, or the request that it was forked from.
  int draws = 0;
  int refusals = 0;
  int forks = 0;

  int below(int count) { return static_cast<int>(random_bits(GetParam(), draws++) % count); }
  bool visible(int key, int position) const {
    return !mask.window || key > position - *mask.window || key < mask.sink_tokens.value_or(0);
  }

  bool can_go_on_from(RequestId id, int length) const {
    bool kept = true;
    for (int key = 0; key < length; ++key) {
      const bool needed = visible(key, length) || key / 4 == length / 4;  // To be read, or written to next.
      kept &= !needed || cache.pages(id)[key / 4] >= 0;
    }
    return kept;
  }

  void truncate(RequestId id) {
    const int length = below(4) == 0 ? below(cache.length(id) + 1) : std::max(cache.length(id) - below(8), 0);
    if (can_go_on_from(id, length)) {
      cache.truncate(id, length);
      tokens[id].resize(length);
    } else {
      EXPECT_LT(length, longest[id] - rollback);
      EXPECT_TRUE(fails([&] { cache.truncate(id, length); }, "has given back pages"));
    }
  }

  void fork(RequestId id, RequestId parent) {
    const int length = below(2) == 0 ? cache.length(parent) : below(cache.length(parent) + 1);
    try {
      cache.admit(id, {parent, length});
    } catch (const Error& error) {
      EXPECT_FALSE(can_go_on_from(parent, length)) << error.what();
      return;
    }
    tokens[id] = Ints(tokens[parent].begin(), tokens[parent].begin() + length);
    longest[id] = longest[parent];
    ++forks;
  }

  void step() {
    std::vector<Extension> step;
    for (const auto& [id, own] : tokens) {
      if (below(3) > 0) step.push_back({id, std::min<int>(below(7), max_len - static_cast<int>(own.size()))});
    }
    if (!cache.fits(step)) {
      EXPECT_TRUE(fails([&] { cache.extend(step); }, "more pages", ErrorCode::out_of_pages));
      ++refusals;
      return;
    }
    cache.extend(step);
    for (const auto& [id, count] : step) {
      longest[id] = std::max(longest[id], cache.length(id));
      for (int i = 0; i < count; ++i) {
        const int key = static_cast<int>(tokens[id].size());
        int* slot = static_cast<int*>(pool.data) + cache.pages(id)[key / 4] * 4 + key % 4;
        rig().device->upload(slot, &tokens[id].emplace_back(++draws), sizeof(int), nullptr);
      }
    }
  }

  void check() const {
    const Ints stored = read(pool);
    std::set<int> used;
    for (const auto& [id, own] : tokens) {
      const Ints table = cache.pages(id);
      ASSERT_EQ(cache.length(id), std::ssize(own));
      used.insert(table.begin(), table.end());
      for (int key = 0; key < std::ssize(own); ++key) {
        if (visible(key, cache.length(id))) {
          ASSERT_EQ(stored.at(table[key / 4] * 4 + key % 4), own[key]);
        }
      }
    }
    used.erase(-1);
    ASSERT_EQ(cache.free_pages(), pages - std::ssize(used));
  }
};

TEST_P(PagedCacheModel, EveryRequestKeepsItsOwnTokens) {
  for (int turn = 0; turn < 3000; ++turn) {
    const RequestId id = below(5);
    const RequestId other = below(5);
    if (cache.contains(id)) {
      if (below(6) == 0) {
        truncate(id);
      } else if (below(8) > 0) {
        step();
      } else {
        cache.free(id);
        tokens.erase(id);
      }
    } else if (cache.contains(other)) {
      fork(id, other);
    } else {
      cache.admit(id);
      tokens[id] = {};
      longest[id] = 0;
    }
    ASSERT_NO_FATAL_FAILURE(check()) << "turn " << turn;
  }
  EXPECT_GT(forks, 50);
  EXPECT_GT(refusals, 0);
}

INSTANTIATE_TEST_SUITE_P(Windows, PagedCacheModel, testing::Values(0, 1, 6, 11));

}  // namespace
}  // namespace attnjit::cache_test
