#include <algorithm>
#include <cmath>
#include <numeric>

#include "cache/stage.h"
#include "reference/numbers.h"
#include "reference/stored_row.h"

namespace attnjit::cache_test {
namespace {

using enum DType;

/// `q_len` of each request's tokens are new, and the rest are cached.
std::vector<Lengths> mla_requests(const Rig& rig) {
  if (rig.large()) return {{511, 511}, {1, 449}, {200, 313}, {0, 0}, {77, 128}, {300, 510}, {64, 65}, {19, 20}};
  return {{3, 66}, {0, 0}, {2, 2}, {1, 4}};
}

std::vector<int> offsets_of(const std::vector<int>& counts, int first = 0) {
  std::vector<int> offsets{first};
  for (const int count : counts) offsets.push_back(offsets.back() + count);
  return offsets;
}

Spec latent_spec(const std::string& keys) {
  return spec_of(R"("heads": 128, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, )" + keys);
}

struct GatherCase {
  const char* name;
  const char* spec;
  ProblemOptions layout{};
  DType offsets = int32;
  bool ranges = false;  ///< Five tokens from a third of the way on, which overshoots the short requests.
  bool portable = false;
  std::vector<Lengths> requests{};  ///< Default: `mla_requests`.
};

/// Every code occurs in a quantised cache, NaN too.
void fill_cache(Stage& stage, const Tensor& cache) {
  if (!cache) return;
  if (bits(cache.dtype) > 8) return copy_row(cache, stage.random(cache.dtype, shape_of(cache)));
  for (std::int64_t i = 0; i < cache.elements(); ++i) address(cache, {})[i] = std::byte(random_bits(5, i));
}

std::vector<double> dequantised(const Problem& problem, const Request& request, int key) {
  const AttentionArgs& cache = problem.args;
  const auto part = [&](const Tensor& all) { return all ? bytes(request.key(all, key)) : std::vector<std::byte>(); };
  std::vector<double> row(576);
  decode_row(problem.spec, {part(cache.k), part(cache.k_block_scales), part(cache.k_tail)}, row);
  for (double& value : row) value = static_cast<float>(value * (cache.k_scale ? get(cache.k_scale, {0}) : 1));
  return row;
}

void check_gather(const Rig& rig, GatherCase test) {
  if (test.requests.empty()) test.requests = mla_requests(rig);
  test.layout.fill = false;
  const Problem problem = generate(latent_spec(test.spec), test.requests, test.layout);
  const std::vector<Request> requests = live_requests(problem.spec, problem.batch);
  Stage stage(rig, problem.memory);
  fill_cache(stage, problem.args.k);
  fill_cache(stage, problem.args.k_block_scales);
  fill_cache(stage, problem.args.k_tail);

  std::vector<int> starts(request_slots(problem.batch));
  std::vector<int> counts(starts.size(), 1);  // The rows of dead requests stay untouched.
  for (const Request& request : requests) {
    starts[request.index] = test.ranges ? request.kv_len / 3 : 0;
    counts[request.index] = test.ranges ? 5 : request.kv_len - request.q_len;
  }
  const std::vector<int> offsets = offsets_of(counts, 2);
  const Tensor out = stage.host.allocate(*problem.spec.append.input_dtype, {offsets.back() + 3, 576}, 0xa5);
  Batch keys = stage.up(problem.batch);
  keys.q_indptr = {};
  rig.load(problem.spec, Operation::mla_gather)
      .mla_gather(keys, {.cache = stage.up(problem.args.k),
                         .out = stage.up(out),
                         .offsets = stage.up(stage.indices(offsets, test.offsets)),
                         .starts = test.ranges ? stage.up(stage.indices(starts, test.offsets)) : Tensor{},
                         .k_scale = stage.up(problem.args.k_scale),
                         .k_block_scales = stage.up(problem.args.k_block_scales),
                         .k_tail = stage.up(problem.args.k_tail)});

  const Tensor found = stage.down(out);
  for (const Request& request : requests) {
    for (int i = 0; i < counts[request.index]; ++i) {
      const int key = starts[request.index] + i;
      const int row = offsets[request.index] + i;
      const std::vector<double> real =
          key < request.kv_len ? dequantised(problem, request, key) : std::vector<double>(576);
      for (int j = 0; j < 576; ++j) {
        const double value = get(found, {row, j});
        ASSERT_TRUE(std::isnan(real[j]) ? std::isnan(value) : value == round_to(out.dtype, real[j]))
            << "request " << request.index << ", key " << key << ", channel " << j << ": " << value << " for "
            << real[j];
      }
      copy_row(out.select(0, row), found.select(0, row));
    }
  }
  EXPECT_TRUE(stage.matches_host(out));
}

std::vector<GatherCase> gather_cases() {
  std::vector<Lengths> many(70);
  for (int n = 0; n < std::ssize(many); ++n) many[n] = {1, 1 + n % 3};
  constexpr const char* plain = R"("page_size": 64, "dtype": "bf16")";
  return {
      {"f16", R"("page_size": 64, "dtype": "f16")"},
      {"bf16", plain, {.keys = KeyForm::csr, .offset = 1}, int64},
      {"f32", R"("page_size": 64, "dtype": "f32")", {}, int64},
      {"ranges", plain, {.dead_requests = 9}, int64, true},
      {.name = "many_requests", .spec = plain, .requests = many},
      {"e4m3", R"("page_size": 5, "kv_dtype": "fp8_e4m3")"},
      {"e4m3_portable", R"("page_size": 5, "dtype": "fp8_e4m3")", {}, int32, true, true},
      {"e5m2_linear", R"("kv_dtype": "fp8_e5m2")", {.keys = KeyForm::linear_rows}},
      {"int8_contiguous", R"("kv_dtype": "int8", "dtype": "f16")"},
      {"record_656", R"("page_size": 8, "kv_dtype": "fp8_e4m3", "kv_scales": {"block": 128, "tail": 64})"},
      {"nvfp4", R"("page_size": 1, "kv_dtype": "nvfp4")"},
  };
}

const bool gathers_added = add_cases("MlaGather", gather_cases(), check_gather);

struct ExpandCase {
  const char* name;
  DType dtype;
  DType offsets = int32;
  bool cached = true;
  bool fresh = true;
  bool paged = true;
  bool portable = false;
};

struct ExpandCheck {
  static constexpr int page_size = 64;
  const Rig& rig;
  const ExpandCase& test;
  const int heads = rig.large() ? 128 : 6;
  const std::vector<Lengths> requests = mla_requests(rig);
  const int count = static_cast<int>(requests.size());
  Stage stage{rig};

  void run();

  /// K and V are halves of one up-projection, and the rope part is the end of a latent row.
  MlaTokens make_set(const std::vector<int>& counts) {
    const std::vector<int> offsets = offsets_of(counts, 1);
    const Tensor both = stage.random(test.dtype, {offsets.back() + 1, heads, 256});
    return {.k_nope = both.slice(2, 0, 128),
            .k_rope = stage.random(test.dtype, {offsets.back() + 1, 576}).slice(1, 512, 576),
            .v = both.slice(2, 128, 256),
            .offsets = stage.indices(offsets, test.offsets)};
  }

  MlaTokens up(const MlaTokens& set) {
    return {stage.up(set.k_nope), stage.up(set.k_rope), stage.up(set.v), stage.up(set.offsets)};
  }

  /// Writes what the device should, and returns the key after the set's last. `k` and `v` give a key's heads.
  template <class K, class V>
  int expect(const MlaTokens& set, int request, int key, const K& k, const V& v) const {
    if (!set.offsets) return key;
    for (int row = get_int(set.offsets, {request}); row < get_int(set.offsets, {request + 1}); ++row, ++key) {
      for (int head = 0; head < heads; ++head) {
        copy_row(k(key).select(0, head), set.k_nope.select(0, row).select(0, head));
        copy_row(k(key).select(0, head).slice(0, 128, 192), set.k_rope.select(0, row));
        copy_row(v(key).select(0, head), set.v.select(0, row).select(0, head));
      }
    }
    return key;
  }
};

void ExpandCheck::run() {
  std::vector<int> cached_lens;
  std::vector<int> fresh_lens;
  std::vector<int> kv_lens;
  for (const auto [q_len, kv_len, shared_keys] : requests) {
    cached_lens.push_back(test.cached ? kv_len - q_len : 0);
    fresh_lens.push_back(test.fresh ? q_len : 0);
    kv_lens.push_back(cached_lens.back() + fresh_lens.back());
  }
  const MlaTokens cached = test.cached ? make_set(cached_lens) : MlaTokens{};
  const MlaTokens fresh = test.fresh ? make_set(fresh_lens) : MlaTokens{};
  const std::vector<int> kv_indptr = offsets_of(kv_lens);
  const int pages = (*std::ranges::max_element(kv_lens) + page_size - 1) / page_size;

  // Paged: one `[request, 2, page, heads, page_size, 192]` buffer, whose first three dimensions number the pages.
  const Tensor buffer = test.paged ? stage.host.allocate(test.dtype, {count, 2, pages, heads, page_size, 192}, 0xa5)
                                   : stage.host.allocate(test.dtype, {2, kv_indptr.back(), heads, 192}, 0xa5);
  Batch batch{.kv_indptr = stage.host.ints(kv_indptr)};
  Tensor k = buffer.select(0, 0);
  Tensor v = buffer.select(0, 1);
  if (test.paged) {
    std::vector<int> ids(static_cast<std::size_t>(count) * 2 * pages);
    std::iota(ids.begin(), ids.end(), 0);
    const Tensor tables = stage.host.ints(ids, {count, 2, pages});
    batch = {
        .page_table = tables.select(1, 0), .kv_lens = stage.host.ints(kv_lens), .v_page_table = tables.select(1, 1)};
    k = v = Tensor(buffer.data, test.dtype, {std::ssize(ids), heads, page_size, 192}).transpose(1, 2);
  }
  const Spec spec{
      .heads = heads, .head_dim = 192, .v_head_dim = 128, .dtype = test.dtype, .page_size = test.paged ? page_size : 0};
  rig.load(spec, Operation::mla_expand)
      .mla_expand(
          stage.up(batch),
          {.cached = up(cached), .fresh = up(fresh), .k = stage.up(k), .v = stage.up(v.slice(v.rank - 1, 0, 128))});

  for (int request = 0; request < count; ++request) {
    const auto half = [&](int which) {
      return [&, which](int key) {
        if (!test.paged) return buffer.select(0, which).select(0, kv_indptr[request] + key);
        return buffer.select(0, request).select(0, which).select(0, key / page_size).select(1, key % page_size);
      };
    };
    const int cached_len = expect(cached, request, 0, half(0), half(1));
    ASSERT_EQ(expect(fresh, request, cached_len, half(0), half(1)), kv_lens[request]);
  }
  EXPECT_TRUE(stage.matches_host(buffer));
}

const bool expands_added =
    add_cases<ExpandCase>("MlaExpand",
                          {{"f16", f16},
                           {"bf16", bf16, int64},
                           {"f32", f32, int64},
                           {.name = "cached_alone", .dtype = bf16, .fresh = false},
                           {.name = "fresh_alone", .dtype = bf16, .cached = false},
                           {.name = "contiguous", .dtype = bf16, .paged = false, .portable = true}},
                          [](const Rig& rig, const ExpandCase& test) {
                            ExpandCheck{rig, test}.run();
                          });

TEST(Mla, RefusesArgumentsByName) {
  const Rig rig(Arch::sm_90a);
  Stage stage(rig);
  const Batch batch{.q_indptr = stage.zeros(int32, {2}),
                    .page_table = stage.zeros(int32, {1, 1}),
                    .kv_lens = stage.zeros(int32, {1})};
  const Spec spec = latent_spec(R"("page_size": 64)");
  const Tensor cache = stage.zeros(bf16, {1, 64, 1, 576});
  const Tensor rows = stage.zeros(bf16, {1, 576});

  const Dispatch gather = rig.load(spec, Operation::mla_gather);
  EXPECT_TRUE(fails([&] { gather.mla_gather(batch, {.cache = cache, .out = rows}); }, "offsets is missing"));
  EXPECT_TRUE(fails([&] { gather.mla_gather(batch, {cache, rows, stage.zeros(int64, {3})}); }, "page_table has shape"));
  EXPECT_TRUE(fails(
      [&] {
        gather.mla_gather(batch, {cache, rows.slice(1, 0, 512), batch.q_indptr});
      },
      "out has shape"));

  const Dispatch append = rig.load(spec, Operation::mla_append);
  MlaAppendArgs write{.latent = rows.slice(1, 0, 512), .cache = cache};
  EXPECT_TRUE(fails([&] { append.mla_append(batch, write); }, "k_rope is missing"));
  write.k_rope = rows.slice(1, 512, 576);
  write.q = stage.zeros(bf16, {1, 128, 512});
  EXPECT_TRUE(fails([&] { append.mla_append(batch, write); }, "q was given, but q_out was not"));
  write.positions = batch.kv_lens;
  EXPECT_TRUE(fails([&] { append.mla_append(batch, write); }, "no RoPE with apply on_write"));

  const Dispatch expand =
      rig.load({.heads = 6, .head_dim = 192, .v_head_dim = 128, .page_size = 64}, Operation::mla_expand);
  const Tensor heads = stage.zeros(bf16, {1, 6, 128});
  EXPECT_TRUE(fails([&] { expand.mla_expand(batch, {}); }, "cached and fresh are both missing"));
  EXPECT_TRUE(fails(
      [&] {
        expand.mla_expand(batch, {.fresh = {heads, rows, heads, batch.q_indptr}});
      },
      "fresh.k_rope has 576 channels"));
  EXPECT_TRUE(fails(
      [&] {
        expand.mla_expand(batch, {.cached = {heads, rows.slice(1, 0, 32), heads, batch.q_indptr}});
      },
      "cached.k_nope has shape"));
}

}  // namespace
}  // namespace attnjit::cache_test
