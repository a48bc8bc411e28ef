// The indexer. Its inputs are small whole numbers, so every score is exact and many are equal.
#include <algorithm>
#include <cmath>

#include "cache/stage.h"
#include "reference/random.h"
#include "runtime/tensor_fields.h"
#include "spec/traits.h"
#include "support/refusal.h"

namespace attnjit::cache_test {
namespace {

struct SelectCase {
  const char* name;
  std::string spec;
  ProblemOptions layout{};
  std::vector<Lengths> requests{{1, 2300}, {19, 300}, {0, 9}, {2, 700}, {30, 30}, {3, 1}};
  bool portable = false;
  bool weights = true;
  int round_tokens = 100;                 ///< That the workspace has room for.
  std::function<double(int key)> gain{};  ///< With it all scores are equal, but for this factor.
};

class SelectCheck {
 public:
  SelectCheck(const Rig& rig, const SelectCase& test)
      : rig_(rig),
        spec_(spec_of(R"("heads": 8, "kv_heads": 2, "head_dim": 64, )" + test.spec)),
        problem_(generate(shapes(), test.requests, test.layout)),
        stage_(rig, problem_.memory) {
    Shape shape = shape_of(host_.q = problem_.args.q);
    shape.pop_back();
    if (test.weights) host_.weights = stage_.host.allocate(DType::f32, shape, 0xff);
    shape.back() = detail::select_lists(spec_);
    host_.selected_lens = stage_.host.allocate(DType::int32, shape, 0x7f);
    shape.push_back(spec_.select->count);
    host_.selected = stage_.host.allocate(DType::int32, shape, 0x7f);
    host_.k = index_rows(problem_.args.k);
    host_.k_block_scales = index_rows(problem_.args.k_block_scales);
    const Tensor& table = problem_.batch.page_table ? problem_.batch.page_table : problem_.batch.page_indices;
    const std::int64_t keys =
        table ? table.shape[table.rank - 1] * spec_.page_size : (host_.k.shape[host_.k.rank - 3] + 1) * row_keys_;
    const std::size_t bytes = select_.select_workspace_bytes(test.round_tokens, static_cast<int>(keys));
    host_.workspace = stage_.host.allocate(DType::uint8, {static_cast<std::int64_t>(bytes)}, 0xff);
    for (const Request& request : live_requests(problem_)) {
      draw_inputs(request);
      if (test.gain) level_scores(request, test.gain);
    }
  }

  void run(const std::function<void(SelectArgs&)>& change = [](SelectArgs&) {}) {
    SelectArgs args = host_;
    for (const auto& field : detail::tensor_fields<SelectArgs>) field.of(args) = stage_.up(field.of(args));
    change(args);
    select_.select(stage_.up(problem_.batch), args);
  }

  /// Padding rows get empty lists.
  void judge() {
    const Tensor lists = stage_.down(host_.selected), lens = stage_.down(host_.selected_lens);
    stage_.fill_buffer(host_.selected, 0xff);
    stage_.fill_buffer(host_.selected_lens, 0);
    for (const Request& request : live_requests(problem_)) {
      for (int n = 0; n < request.q_len * detail::select_lists(spec_); ++n) {
        const int i = n % request.q_len, list = n / request.q_len;
        const std::vector<int> units = expected_list(request, i, list);
        for (int at = 0; at < std::ssize(units); ++at) set(request.rows(host_.selected), {i, list, at}, units[at]);
        set(request.rows(host_.selected_lens), {i, list}, static_cast<int>(units.size()));
        ASSERT_EQ(values(request.rows(lists).select(0, i).select(0, list)),
                  values(request.rows(host_.selected).select(0, i).select(0, list)))
            << "request " << request.index << ", query " << i << ", list " << list;
      }
    }
    EXPECT_EQ(values(lists), values(host_.selected));
    EXPECT_EQ(values(lens), values(host_.selected_lens));
  }

 private:
  /// Attention over a cache with a row for each key has the same batch, and the same dead pages.
  Spec shapes() const {
    Spec spec = spec_.index_cache();
    spec.dtype = spec_.indexer->dtype;
    spec.page_size = spec_.page_size;
    spec.mask = spec_.mask;
    return spec;
  }

  Tensor index_rows(const Tensor& cache) const {
    return cache ? cache.slice(cache.rank - 3, 0, cache.shape[cache.rank - 3] / row_keys_) : cache;
  }

  /// The `[1, channels]` row of a tensor of the index cache that stands for this key.
  Tensor row_of(const Tensor& cache, const Request& request, int key) const {
    if (row_keys_ == 1) return request.key(cache, key);
    if (spec_.page_size == 0) return cache.select(0, request.index).select(0, key / row_keys_);
    return cache.select(0, request.page(key)).select(0, key % spec_.page_size / row_keys_);
  }

  void draw(const Tensor& rows, int most) {
    for (int row = 0; row < rows.shape[0]; ++row) {
      for (int channel = 0; channel < rows.shape[1]; ++channel) {
        set(rows, {row, channel}, random_.below(2 * most + 1) - most);
      }
    }
  }

  void draw_inputs(const Request& request) {
    for (int i = 0; i < request.q_len; ++i) draw(request.rows(host_.q).select(0, i), 1);
    if (host_.weights) draw(request.rows(host_.weights), 2);
    for (const KeyRange range : request.seen_keys()) {
      for (int key = range.begin / row_keys_ * row_keys_; key + row_keys_ <= range.end; key += row_keys_) {
        draw(row_of(host_.k, request, key), 1);
        if (host_.k_block_scales) set(row_of(host_.k_block_scales, request, key), {}, 0.5 * (1 + random_.below(3)));
      }
    }
  }

  void level_scores(const Request& request, const std::function<double(int)>& gain) {
    const std::vector<double> first = values(row_of(host_.k, request, 0));
    for (int key = 0; key < request.kv_len; ++key) {
      for (int c = 0; c < std::ssize(first); ++c) set(row_of(host_.k, request, key), {0, c}, first[c]);
      set(row_of(host_.k_block_scales, request, key), {}, gain(key));
    }
  }

  /// Of one row of the index cache.
  double score(const Request& request, int i, int list, const std::vector<double>& q, int key) const {
    const std::vector<double> k = values(row_of(host_.k, request, key));
    const double scale = host_.k_block_scales ? get(row_of(host_.k_block_scales, request, key), {}) : 1;
    const auto dot = [&](std::size_t head) {
      return scale * std::inner_product(k.begin(), k.end(), &q[head * k.size()], 0.0);
    };
    if (spec_.indexer->score == IndexScore::max) return dot(list);
    double sum = 0;
    for (int head = 0; head < spec_.indexer->heads; ++head) {
      sum += (host_.weights ? get(request.rows(host_.weights), {i, head}) : 1) * std::max(dot(head), 0.0);
    }
    return sum;
  }

  std::vector<int> expected_list(const Request& request, int i, int list) const {
    const KeyRange seen = request.visible_keys(i)[1];
    if (seen.begin >= seen.end) return {};
    const int unit = spec_.select->unit;
    const std::vector<double> q = values(request.rows(host_.q).select(0, i));
    std::vector<std::pair<double, int>> ranked;  // The best come first.
    for (int key = seen.begin / row_keys_ * row_keys_; key + row_keys_ <= seen.end; key += row_keys_) {
      if (ranked.empty() || ranked.back().second != key / unit) ranked.emplace_back(INFINITY, key / unit);
      ranked.back().first = std::min(ranked.back().first, -score(request, i, list, q, key));
    }
    for (int n = 0; n < std::ssize(ranked); ++n) {
      if (n < spec_.indexer->first || n >= std::ssize(ranked) - spec_.indexer->last) ranked[n].first = -INFINITY;
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min<std::size_t>(ranked.size(), spec_.select->count - (row_keys_ > 1 ? 1 : 0)));
    std::vector<int> units(ranked.size());
    std::ranges::transform(ranked, units.begin(), &std::pair<double, int>::second);
    std::ranges::sort(units);
    if (seen.end % row_keys_ != 0) units.push_back(seen.end / unit);
    return units;
  }

  const Rig& rig_;
  const Spec spec_;
  const int row_keys_ = detail::index_row_keys(spec_);
  const Dispatch select_ = rig_.load(spec_, Operation::select);
  const Problem problem_;
  Stage stage_;
  Random random_{1};
  SelectArgs host_;
};

constexpr const char* deepseek =
    R"("page_size": 64, "select": {"count": 24}, "indexer": {"heads": 64, "dtype": "fp8_e4m3"})";
constexpr const char* pooled =
    R"("select": {"count": 9, "unit": 4}, "indexer": {"heads": 4, "head_dim": 256, "first": 1, "last": 2})";
constexpr const char* block_maxima = R"("page_size": 5, "select": {"count": 3, "unit": 48, "per": "kv_head"},
    "indexer": {"heads": 2, "head_dim": 64, "dtype": "fp8_e4m3", "score": "max", "last": 1}, "mask": {"window": 500})";

constexpr const char* small_heads =
    R"("page_size": 64, "select": {"count": 400}, "indexer": {"heads": 8, "head_dim": 64, "dtype": "fp8_e4m3"})";

/// More keys than a shortlist holds. The sample of 8192 candidates is every fourth.
SelectCase long_request(const char* name, std::function<double(int)> gain) {
  return {.name = name, .spec = small_heads, .requests = {{1, 8192}}, .weights = false, .gain = std::move(gain)};
}

std::vector<SelectCase> select_cases() {
  const std::string in_pages = std::string(pooled) + R"(, "page_size": 8, "mask": {"causal": false, "range": true})";
  return {
      {"relu_sum", deepseek},
      {.name = "relu_sum_portable", .spec = deepseek, .layout = {.keys = KeyForm::csr, .offset = 2}, .portable = true},
      {.name = "in_rounds", .spec = deepseek, .layout = {.dead_requests = 2, .unused_rows = 1}, .round_tokens = 7},
      {.name = "no_requests", .spec = deepseek, .layout = {.padding_rows = 2}, .requests = {}},
      {.name = "units_by_range", .spec = in_pages, .layout = {.queries = QueryLayout::bshd}, .weights = false},
      {.name = "units_linear_portable", .spec = pooled, .layout = {.keys = KeyForm::linear}, .portable = true},
      {.name = "by_shortlist", .spec = small_heads, .requests = {{3, 9001}, {2, 4097}, {2, 401}}},
      long_request("sample_too_high", [](int key) { return key % 4 == 0 ? 2 + key : 1; }),
      long_request("sample_too_low", [](int key) { return key % 4 == 0 ? 1 : 2 + key % 1001; }),
      long_request("all_equal", [](int) { return 1; }),
      {.name = "maxima", .spec = block_maxima, .weights = false},
      {.name = "maxima_portable", .spec = block_maxima, .portable = true, .weights = false},
  };
}

const bool selects_added = add_cases("Select", select_cases(), [](const Rig& rig, const SelectCase& test) {
  SelectCheck check(rig, test);
  check.run();
  check.judge();
});

DEVICE_TEST(Select, RefusesTensorsThatDoNotFit) {
  SelectCheck check(rig, {.name = "", .spec = deepseek, .requests = {{2, 200}}});
  const auto refused = [&](const char* part, const std::function<void(SelectArgs&)>& change) {
    return test::fails_with(ErrorCode::invalid_argument, part, [&] { check.run(change); });
  };
  EXPECT_TRUE(
      refused("room for 256 keys in a request: at least 1024", [](SelectArgs& a) { a.workspace.shape[0] = 1008; }));
  EXPECT_TRUE(refused("k_block_scales is missing", [](SelectArgs& a) { a.k_block_scales = {}; }));
  EXPECT_TRUE(refused("count = 24", [](SelectArgs& a) { a.selected.shape[2] = 20; }));
  EXPECT_TRUE(refused("indexer.heads = 64", [](SelectArgs& a) { a.weights.shape[1] = 32; }));
  EXPECT_TRUE(test::fails_with(ErrorCode::unsupported, "it has no indexer",
                               [&] { rig.load(spec_of(R"("heads": 8, "head_dim": 64)"), Operation::select); }));
}

}  // namespace
}  // namespace attnjit::cache_test
