// PagedCache against a model, in which a request is a list of numbers, over drawn sequences of calls.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "cache/stage.h"

namespace attnjit::cache_test {
namespace {

constexpr int model_pages = 12, model_page_size = 4;

/// Tensors in several layouts and alignments, in one buffer. Each byte of a row follows from its token's number.
class TokenStorage {
 public:
  explicit TokenStorage(Stage& stage) : buffer_(stage.zeros(DType::uint8, {16384})), device_(stage.memory.device()) {
    add({4, 2, 16}, 1);    // NHD
    add({3, 4, 16}, 2);    // HND
    add({2, 4, 1, 4}, 2);  // K and V in one
    add({2, 3, 4, 1}, 3);  // Their scales, in HND
    add({4, 3}, 1, 2);     // One half of a joint tensor
    tensors.push_back(tensors[1].transpose(1, 2));
    fetch();
  }

  std::vector<Tensor> tensors;
  std::vector<std::uint8_t> bytes;

  void fetch() {
    bytes.resize(buffer_.elements());
    device_.download(bytes.data(), buffer_.data, bytes.size(), nullptr);
  }
  void send() const { device_.upload(buffer_.data, bytes.data(), bytes.size(), nullptr); }

  void write(int page, int row, int token) {
    for (const Column& each : columns_) bytes[each.at(page, row)] = each.byte_of(token);
  }
  bool holds(int page, int row, int token) const {
    return std::ranges::all_of(columns_, [&](const Column& c) { return bytes[c.at(page, row)] == c.byte_of(token); });
  }
  bool is_clear_outside() const {
    return std::ranges::all_of(gaps_, [&](std::int64_t at) { return bytes[at] == 0; });
  }

 private:
  struct Column {
    std::int64_t first, page_stride, row_stride;

    std::int64_t at(int page, int row) const { return first + page * page_stride + row * row_stride; }
    std::uint8_t byte_of(int token) const { return random_bits(first, token); }
  };

  void add(Shape shape, int token_dim, int spread = 1) {
    shape.insert(shape.begin(), model_pages);
    Tensor& tensor = tensors.emplace_back(static_cast<std::uint8_t*>(buffer_.data) + used_, DType::uint8, shape);
    const std::int64_t page = tensor.strides[0], row = tensor.strides[token_dim];
    tensor.strides[0] *= spread;
    for (std::int64_t i = 0; i < page; ++i) {
      if (i / row % model_page_size == 0) columns_.push_back({used_ + i, page * spread, row});
    }
    for (std::int64_t i = 0; i < model_pages * page * spread; ++i) {
      if (i / page % spread > 0) gaps_.push_back(used_ + i);
    }
    used_ += model_pages * page * spread;
  }

  Tensor buffer_;
  detail::Device& device_;
  std::int64_t used_ = 0;
  std::vector<Column> columns_;
  std::vector<std::int64_t> gaps_;
};

struct ModelCase {
  const char* name;
  Mask mask;
  int rollback;
};

class PagedCacheModel : public testing::TestWithParam<ModelCase> {
 protected:
  static constexpr int slots = 4, ids = 7, max_len = 60, page_size = model_page_size;

  struct Holder {
    std::vector<int> tokens{};
    int longest = 0;  ///< That it has been, or the one that it was forked from.
    bool is_request = true;
  };

  const Mask mask = GetParam().mask;
  const int rollback = GetParam().rollback;
  const Rig rig{Arch::sm_90a};
  Stage stage{rig};
  TokenStorage storage{stage};
  PagedCache cache{{.heads = 1, .head_dim = 8, .page_size = page_size, .mask = mask},
                   {.pages = model_pages,
                    .requests = slots,
                    .max_len = max_len,
                    .storage = storage.tensors,
                    .device = rig.device,
                    .rollback_tokens = rollback}};
  std::map<RequestId, Holder> model;
  std::map<std::string, int> seen;  ///< How often each kind of outcome came up.
  int draws = 0;

  int below(int count) { return static_cast<int>(random_bits(test::settings().seed + rollback, draws++) % count); }
  int length(RequestId id) const { return static_cast<int>(model.at(id).tokens.size()); }
  int requests() const {
    return static_cast<int>(std::ranges::count_if(model, [](const auto& each) { return each.second.is_request; }));
  }
  bool visible(int key, int position) const {
    return !mask.window || key > position - *mask.window || key < mask.sink_tokens.value_or(0);
  }
  bool has_page_of(RequestId id, int key) const { return cache.pages(id)[key / page_size] >= 0; }

  bool can_go_on_from(RequestId id, int tokens) const {
    for (int key = 0; key < tokens; ++key) {
      const bool needed = visible(key, tokens) || key / page_size == tokens / page_size;  // Read, or written next.
      if (needed && !has_page_of(id, key)) return false;
    }
    return true;
  }

  std::map<int, int> holders() const {
    std::map<int, int> count;
    for (const auto& [id, holder] : model) {
      for (const int page : cache.pages(id)) ++count[page];
    }
    count.erase(-1);
    return count;
  }

  /// Some of the requests, in any order.
  std::vector<RequestId> draw_requests() {
    std::vector<RequestId> drawn;
    for (const auto& [id, holder] : model) {
      if (holder.is_request && below(3) > 0) drawn.insert(drawn.begin() + below(std::ssize(drawn) + 1), id);
    }
    return drawn;
  }

  auto everything() {
    std::map<RequestId, std::pair<int, std::vector<int>>> held;
    for (RequestId id = 0; id < ids; ++id) {
      if (cache.contains(id)) held[id] = {cache.length(id), cache.pages(id)};
    }
    const Batch& batch = cache.batch();
    std::vector<std::vector<int>> tables;
    for (const Tensor& table : {batch.live_requests, batch.q_indptr, batch.last_page_len, batch.page_indptr}) {
      tables.push_back(read_ints(rig, table));
    }
    tables.push_back(read_ints(rig, batch.page_indices.slice(0, 0, tables.back().back())));
    storage.fetch();
    return std::tuple(held, tables, storage.bytes, cache.free_pages(), cache.free_requests());
  }

  void expect_refusal(const std::string& words, const std::function<void()>& call,
                      ErrorCode code = ErrorCode::invalid_argument) {
    const auto before = everything();
    EXPECT_TRUE(fails(call, words, code));
    EXPECT_TRUE(everything() == before) << words;
    ++seen[words];
  }

  void admit(RequestId id) {
    const auto call = [&] { cache.admit(id); };
    if (requests() == slots) return expect_refusal("no slot", call, ErrorCode::out_of_pages);
    call();
    model[id] = {};
  }

  void fork(RequestId id, RequestId parent) {
    const bool is_request = below(3) > 0;
    const Prefix prefix{parent, below(2) == 0 ? length(parent) : below(length(parent) + 1)};
    const auto call = [&] { is_request ? cache.admit(id, prefix) : cache.keep_prefix(id, prefix); };
    if (!can_go_on_from(parent, prefix.tokens)) {
      EXPECT_LT(prefix.tokens, model[parent].longest - rollback);
      return expect_refusal("has given back pages", call);
    }
    if (model.contains(id)) return expect_refusal("already", call);
    if (is_request && requests() == slots) return expect_refusal("no slot", call, ErrorCode::out_of_pages);
    call();
    model[id] = {model[parent].tokens, model[parent].longest, is_request};
    model[id].tokens.resize(prefix.tokens);
    ++seen[model[parent].is_request ? "fork" : "fork of a kept prefix"];
  }

  void truncate(RequestId id) {
    const int tokens = below(4) == 0 ? below(length(id) + 1) : std::max(length(id) - below(8), 0);
    const auto call = [&] { cache.truncate(id, tokens); };
    if (!can_go_on_from(id, tokens)) {
      EXPECT_LT(tokens, model[id].longest - rollback);
      return expect_refusal("has given back pages", call);
    }
    call();
    model[id].tokens.resize(tokens);
  }

  /// The last entry of a list that is otherwise good names this id again.
  void repeat_in_list(RequestId id) {
    const std::string words = model[id].is_request ? "twice" : "is a kept prefix";
    std::vector<Extension> step;
    std::vector<Draft> drafts;
    std::vector<RequestId> listed = draw_requests();
    listed.insert(listed.end(), {id, id});
    for (const RequestId each : listed) {
      step.push_back({each, length(each) < max_len ? 1 : 0});
      drafts.push_back({each, 0});
    }
    expect_refusal(words, [&] { cache.extend(step); });
    expect_refusal(words, [&] { cache.accept(drafts); });
  }

  /// Returns the step, or nothing if it was refused.
  std::vector<Extension> extend() {
    std::vector<Extension> step;
    for (const RequestId id : draw_requests()) step.push_back({id, std::min(below(9), max_len - length(id))});
    const int needed = cache.pages_needed(step), free = cache.free_pages();
    const auto call = [&] { cache.extend(step); };
    EXPECT_EQ(cache.fits(step), needed <= free);
    if (needed > free) {
      expect_refusal("more pages", call, ErrorCode::out_of_pages);
      return {};
    }
    call();
    EXPECT_EQ(needed, std::max(free - cache.free_pages(), 0));
    for (const auto& [id, holder] : model) expect_passed_pages_gone(id);
    append(step);
    return step;
  }

  void expect_passed_pages_gone(RequestId id) const {
    for (int key = 0; key + page_size <= length(id); key += page_size) {
      const int position = length(id) - rollback;
      if (!visible(key, position) && !visible(key + page_size - 1, position)) {
        EXPECT_FALSE(has_page_of(id, key));
      }
    }
  }

  /// Writes new tokens where the device's tables say, as a kernel would.
  void append(const std::vector<Extension>& step) {
    const auto tables = std::get<1>(everything());
    const auto &q_indptr = tables[1], &tails = tables[2], &indptr = tables[3], &indices = tables[4];
    ASSERT_EQ(tables[0][0], std::ssize(step));
    for (std::size_t i = 0; i < step.size(); ++i) {
      const auto [id, count] = step[i];
      const std::vector<int> pages(indices.begin() + indptr[i], indices.begin() + indptr[i + 1]);
      ASSERT_EQ(pages, cache.pages(id));
      ASSERT_EQ(q_indptr[i + 1] - q_indptr[i], count);
      for (int key = length(id), end = key + count; key < end; ++key) {
        storage.write(pages.at(key / page_size), key % page_size, model[id].tokens.emplace_back(++draws));
      }
      ASSERT_EQ(std::max<int>(std::ssize(pages) - 1, 0) * page_size + tails[i], length(id));
      model[id].longest = std::max(model[id].longest, length(id));
    }
    storage.send();
  }

  /// `is_last_step` says that the drafts are just the tokens of the last step.
  void accept(const std::vector<Extension>& drafted, bool is_last_step) {
    std::vector<Draft> drafts;
    std::map<RequestId, Holder> after = model;
    std::map<int, int> count = holders();
    int copies = 0;
    bool possible = true;
    for (const auto& [id, tokens] : drafted) {
      Draft& draft = drafts.emplace_back(Draft{id, tokens});
      const int start = length(id) - tokens;
      std::vector<int>& kept = after[id].tokens;
      kept.resize(start);
      std::set<int> written;
      for (int from = start; from < start + tokens; ++from) {
        if (below(3) == 0) continue;
        const int to = static_cast<int>(kept.size());
        draft.accepted.push_back(from - start);
        kept.push_back(model[id].tokens[from]);
        if (from == to) continue;
        written.insert(cache.pages(id)[to / page_size]);
        possible &= has_page_of(id, from) && has_page_of(id, to);
      }
      for (const int page : written) copies += count[page] > 1 ? 1 : 0;
      possible &= can_go_on_from(id, static_cast<int>(kept.size()));
      EXPECT_TRUE(possible || !is_last_step);
    }
    const auto call = [&] { cache.accept(drafts); };
    if (!possible) return expect_refusal("has given back pages", call);
    if (copies > cache.free_pages()) return expect_refusal("shared pages", call, ErrorCode::out_of_pages);
    call();
    model = after;
    ++seen[copies > 0 ? "accept with copies" : "accept"];
  }

  void accept_any() {
    std::vector<Extension> drafted;
    for (const RequestId id : draw_requests()) drafted.push_back({id, below(std::min(length(id), 12) + 1)});
    accept(drafted, false);
  }

  void make_call() {
    const RequestId id = below(ids), other = below(ids);
    const int kind = below(20);
    if (!model.contains(id)) return model.contains(other) ? fork(id, other) : admit(id);
    if (kind < 6) {
      extend();
    } else if (kind < 10) {
      accept(extend(), true);
    } else if (kind < 13) {
      accept_any();
    } else if (kind < 15) {
      truncate(id);
    } else if (kind < 16) {
      below(2) == 0 ? repeat_in_list(id) : fork(id, id);
    } else {
      cache.free(id);
      model.erase(id);
    }
  }

  void check() {
    storage.fetch();
    for (const auto& [id, holder] : model) {
      const std::vector<int> pages = cache.pages(id);
      ASSERT_EQ(cache.length(id), length(id));
      ASSERT_EQ(std::ssize(pages), (length(id) + page_size - 1) / page_size);
      for (int key = 0; key < length(id); ++key) {
        const int page = pages[key / page_size];
        ASSERT_TRUE(page >= 0 ? storage.holds(page, key % page_size, holder.tokens[key]) : !visible(key, length(id)))
            << "key " << key << " of " << id;
      }
    }
    ASSERT_TRUE(storage.is_clear_outside());
    ASSERT_EQ(cache.free_pages(), model_pages - std::ssize(holders()));
    ASSERT_EQ(cache.free_requests(), slots - requests());
  }
};

TEST_P(PagedCacheModel, EveryRequestKeepsItsOwnTokens) {
  for (int turn = 0; turn < 6000; ++turn) {
    make_call();
    check();
    ASSERT_FALSE(HasFailure()) << "turn " << turn;
  }
  for (const char* outcome : {"fork", "fork of a kept prefix", "accept", "accept with copies", "no slot", "already",
                              "twice", "is a kept prefix", "more pages"}) {
    EXPECT_GT(seen[outcome], 0) << outcome;
  }
  EXPECT_GT(seen[mask.window ? "has given back pages" : "shared pages"], 0);
}

INSTANTIATE_TEST_SUITE_P(Masks, PagedCacheModel,
                         testing::Values(ModelCase{"NoWindow", {}, 0}, ModelCase{"OwnKey", {.window = 1}, 4},
                                         ModelCase{"Window", {.window = 6}, 0},
                                         ModelCase{"Sinks", {.window = 3, .sink_tokens = 2}, 3},
                                         ModelCase{"Rollback", {.window = 11, .sink_tokens = 5}, 6}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace attnjit::cache_test
