#include <cmath>

#include "cache/write_check.h"

namespace attnjit::cache_test {
namespace {

using enum DType;
using enum KeyForm;
using enum QueryLayout;
using Scales = ProblemOptions::Scales;

std::string rope(const std::string& keys = "") {
  return R"(, "position_encoding": {"type": "rope", "apply": "on_write")" + (keys.empty() ? "" : ", " + keys) + "}";
}

std::string llama() { return R"("heads": 12, "kv_heads": 3, "head_dim": 128, "page_size": 4)" + rope(); }
std::string unpaged() { return R"("heads": 2, "head_dim": 64, "dtype": "f16")" + rope(R"("pairing": "interleaved")"); }

std::string mla(const std::string& keys) {
  return R"("heads": 10, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 4, )" +
         keys;
}

std::string mla_rope() { return rope(R"("dim": 64, "offset": 512, "pairing": "interleaved")"); }

/// Enough for three rounds of the search, with runs of empty ones.
constexpr const char* record_656 = R"("kv_dtype": "fp8_e4m3", "kv_scales": {"block": 128, "tail": 64})";

std::vector<Lengths> many_requests() {
  std::vector<Lengths> requests(1100);
  for (int n = 0; n < std::ssize(requests); ++n) {
    if (n < 40 || n % 35 == 0 || n > 1095) requests[n] = {n % 3, 2 + n % 7};
  }
  return requests;
}

std::vector<WriteCase> batch_forms() {
  return {
      {.name = "block_table", .spec = llama(), .layout = {.fused_qkv = true}},
      {.name = "csr_hnd_joint",
       .spec = llama(),
       .layout = {.keys = csr, .cache = CacheLayout::hnd, .joint_kv = true, .offset = 3, .padding_rows = 2},
       .q_out = true,
       .k_out = true},
      {.name = "own_v_table_bshd",
       .spec = llama(),
       .layout = {.own_v_table = true, .queries = bshd, .padding_rows = 1, .dead_requests = 2}},
      {.name = "packed_sbhd",
       .spec = llama(),
       .layout = {.keys = csr, .queries = sbhd, .fused_qkv = true},
       .k_out = true},
      {.name = "dead_requests",
       .spec = llama(),
       .layout = {.padding_rows = 3, .dead_requests = 70},
       .wide_offsets = true},
      {.name = "tree_positions", .spec = llama(), .layout = {.q_positions = true}},
      {.name = "no_q", .spec = llama(), .q = false},
      {.name = "more_queries_than_keys", .spec = llama(), .requests = {{5, 2}, {1, 0}}},
      {.name = "no_requests", .spec = llama(), .requests = {}, .layout = {.padding_rows = 2}},
      {.name = "no_tokens", .spec = llama(), .requests = {{0, 3}}},
      {.name = "slots_and_lengths", .spec = llama(), .slots = int32},
      {.name = "slots_alone",
       .spec = llama(),
       .layout = {.padding_rows = 2},
       .slots = int64,
       .positions = int64,
       .no_batch = true},
      {.name = "slots_padded", .spec = llama(), .layout = {.queries = sbhd}, .slots = int64, .positions = int32},
      {.name = "linear", .spec = unpaged(), .layout = {.keys = linear, .cache = CacheLayout::hnd, .joint_kv = true}},
      {.name = "linear_slots", .spec = unpaged(), .layout = {.keys = linear_rows}, .slots = int32},
      {.name = "contiguous", .spec = unpaged(), .layout = {.offset = 2}},
      {.name = "many_requests", .spec = unpaged(), .requests = many_requests(), .layout = {.keys = linear_rows}},
  };
}

std::vector<WriteCase> options() {
  const std::string mrope_table =
      R"("heads": 2, "head_dim": 32, "page_size": 2, "append": {"mrope_sections": [4, 6, 6], "angles": "table"})" +
      rope();
  const std::string norm_and_bias = R"(, "append": {"bias": true, "qk_norm": {"eps": 0.01}})";
  const std::string wide = R"("heads": 16, "head_dim": 128, "dtype": "f16", "page_size": 16, "kv_dtype": )";
  return {
      {.name = "rope_on_read_is_left_to_attention",
       .spec = R"("heads": 3, "head_dim": 8, "page_size": 1, "position_encoding": "rope")"},
      {.name = "bias_norm_partial_rope_fp8",
       .spec = R"("heads": 6, "kv_heads": 2, "head_dim": 80, "page_size": 3, "kv_dtype": "fp8_e4m3")" +
               rope(R"("dim": 20)") + norm_and_bias,
       .layout = {.scales = Scales::per_head}},
      {.name = "odd_offset_int8",
       .spec = R"("heads": 2, "head_dim": 72, "v_head_dim": 40, "kv_dtype": "int8")" +
               rope(R"("dim": 50, "offset": 7, "pairing": "interleaved")")},
      {.name = "fp8_queries_yarn",
       .spec = R"("heads": 4, "kv_heads": 2, "head_dim": 192, "v_head_dim": 128, "dtype": "fp8_e4m3")" +
               rope(R"("dim": 64, "offset": 128, "scaling": {"rope_type": "yarn", "factor": 40,
                       "original_max_position_embeddings": 4096})"),
       .layout = {.scales = Scales::per_head},
       .q_out = true,
       .k_out = true,
       .positions = int32},
      {.name = "f32_inputs_wide_heads",
       .spec =
           R"("heads": 2, "head_dim": 264, "dtype": "f16", "append": {"input_dtype": "f32", "qk_norm": {}})" + rope(),
       .q_out = true,
       .k_out = true},
      {.name = "mrope",
       .spec = R"("heads": 2, "head_dim": 128, "append": {"mrope_sections": [15, 25, 24]})" + rope(),
       .layout = {.queries = bshd},
       .positions = int64},
      {.name = "mrope_text_only",
       .spec = R"("heads": 2, "head_dim": 128, "append": {"mrope_sections": [15, 25, 24]})" + rope()},
      {.name = "mrope_split_table",
       .spec = mrope_table,
       .layout = {.padding_rows = 2},
       .slots = int32,
       .positions = int32,
       .no_batch = true,
       .split_table = true},
      {.name = "f16_table", .spec = mrope_table, .positions = int32, .table_type = f16},
      {.name = "bf16_cos_and_sin", .spec = mrope_table, .positions = int32, .table_type = bf16, .two_tables = true},
      {.name = "scale_for_each_row",
       .spec = R"("heads": 3, "head_dim": 48, "v_head_dim": 136, "page_size": 4, "kv_dtype": "int8", "kv_scales": {})" +
               rope() + norm_and_bias,
       .k_out = true},
      {.name = "record_584_portable",
       .spec = R"("heads": 2, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "page_size": 2, "kv_dtype": "fp8_e4m3",
                  "kv_scales": {"block": 64, "type": "e8m0", "tail": 64})",
       .portable = true,
       .k_out = true},
      {.name = "record_656", .spec = mla(record_656) + mla_rope(), .k_out = true},
      {.name = "nvfp4_portable",
       .spec = R"("heads": 3, "head_dim": 48, "page_size": 4, "kv_dtype": "nvfp4")" + rope() + norm_and_bias,
       .layout = {.scales = Scales::per_head},
       .portable = true,
       .k_out = true},
      {.name = "shared_kv", .spec = mla(R"("dtype": "bf16")") + mla_rope()},

      {.name = "every_value_e4m3",
       .spec = wide + R"("fp8_e4m3")",
       .requests = {{32, 32}},
       .layout = {.scales = Scales::none},
       .portable = true,
       .q = false,
       .every_value = true},
      {.name = "every_value_e5m2",
       .spec = wide + R"("fp8_e5m2")",
       .requests = {{32, 32}},
       .layout = {.scales = Scales::none},
       .portable = true,
       .q = false,
       .every_value = true},
      {.name = "every_value_e5m2_scaled",
       .spec = wide + R"("fp8_e5m2")",
       .requests = {{32, 32}},
       .q = false,
       .every_value = true},
      {.name = "every_value_int8",
       .spec = wide + R"("int8")",
       .requests = {{32, 32}},
       .layout = {.scales = Scales::none},
       .q = false,
       .every_value = true},
  };
}

/// Packed QKV, rotated in place by a random table, into a linear `[batch, 2, kv_heads, max_len, dim]` cache.
std::vector<WriteCase> llama2() {
  const std::vector<Lengths> large{{1023, 1023}, {0, 0},     {517, 517}, {1, 1},     {64, 64}, {0, 0},
                                   {333, 333},   {700, 700}, {2, 2},     {129, 129}, {1, 900}};
  const auto with = [&](const char* name, const std::string& dtypes, const std::vector<double>& global_scales = {}) {
    return WriteCase{.name = name,
                     .spec = R"("heads": 32, "head_dim": 128, "append": {"angles": "table"}, )" + dtypes + rope(),
                     .requests = {{5, 5}, {0, 0}, {7, 9}},
                     .large_requests = large,
                     .layout = {.keys = linear, .cache = CacheLayout::hnd, .joint_kv = true, .fused_qkv = true},
                     .k_out = true,
                     .global_scales = global_scales};
  };
  return {with("f16", R"("dtype": "f16")"), with("bf16", R"("dtype": "bf16")"), with("f32", R"("dtype": "f32")"),
          with("nvfp4", R"("dtype": "f16", "kv_dtype": "nvfp4")", {5.1, 0.25})};
}

std::vector<WriteCase> latent_writes() {
  const std::string plain = R"("heads": 128, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true,
                               "page_size": 64, "dtype": )";
  const std::vector<Lengths> small{{3, 66}, {0, 7}, {5, 5}};
  const std::vector<Lengths> large{{511, 511}, {1, 449},   {200, 313}, {0, 64},
                                   {77, 128},  {300, 510}, {64, 65},   {19, 20}};
  std::vector<WriteCase> cases{
      {.name = "f16", .spec = plain + R"("f16")", .requests = small, .large_requests = large, .q = false},
      {.name = "bf16",
       .spec = plain + R"("bf16")",
       .requests = small,
       .large_requests = large,
       .q = false,
       .wide_offsets = true},
      {.name = "f32",
       .spec = plain + R"("f32")",
       .requests = small,
       .large_requests = large,
       .layout = {.keys = csr},
       .q = false},
      {.name = "rope_in_place",
       .spec = mla(R"("kv_dtype": "fp8_e4m3")") + mla_rope(),
       .layout = {.queries = sbhd},
       .k_out = true},
      {.name = "slots",
       .spec = mla(R"("kv_dtype": "fp8_e4m3")") + mla_rope(),
       .q_out = true,
       .slots = int64,
       .positions = int32,
       .no_batch = true},
      {.name = "fp8_queries",
       .spec = mla(R"("dtype": "fp8_e4m3", "append": {"angles": "table"})") + rope(R"("dim": 32, "offset": 528)"),
       .q_out = true},
      {.name = "record_656", .spec = mla(record_656) + mla_rope(), .k_out = true},
      {.name = "nvfp4", .spec = mla(R"("kv_dtype": "nvfp4")") + mla_rope(), .k_out = true},
  };
  for (WriteCase& test : cases) test.operation = Operation::mla_append;
  return cases;
}

const bool append_tests_added =
    add_cases("AppendForms", batch_forms(), check_write) && add_cases("AppendOptions", options(), check_write) &&
    add_cases("AppendLlama2", llama2(), check_write) && add_cases("MlaAppend", latent_writes(), check_write);

/// Two tokens of `small()`, with two pages of two rows.
class SmallAppend : public testing::Test {
 protected:
  static std::string small() {
    return R"("heads": 2, "head_dim": 32, "page_size": 2, "append": {"mrope_sections": [4, 6, 6], "angles": "table"})" +
           rope();
  }

  const Rig rig{Arch::sm_90a};
  Stage stage{rig};
  const Dispatch write = rig.load(spec_of(small()), Operation::append);
  const Tensor cache = stage.host.allocate(bf16, {2, 2, 2, 2, 32});
  Batch batch{.q_indptr = stage.ints({0, 2}), .page_table = stage.ints({1}, {1, 1}), .kv_lens = stage.ints({2})};
  AppendArgs args{.qkv = stage.up(stage.random(bf16, {2, 6, 32})),
                  .k_cache = stage.up(cache.select(1, 0)),
                  .v_cache = stage.up(cache.select(1, 1)),
                  .rope_table = stage.up(stage.random(f32, {4, 16, 2}))};
};

TEST_F(SmallAppend, PlacesOutsideTheCacheAreNotWritten) {
  batch.page_table = stage.ints({2}, {1, 1});
  write.append(batch, args);
  batch.page_table = stage.ints({-1}, {1, 1});
  write.append(batch, args);
  args.slots = stage.ints({4, 1 << 30});
  write.append(batch, args);
  EXPECT_TRUE(stage.matches_host(cache));
}

// The next entry is another request's page, or lies outside the table.
TEST_F(SmallAppend, KeysPastTheTableAreNotWritten) {
  args.positions = stage.ints({0, 1});
  batch = {.q_indptr = stage.ints({0, 1, 2}), .page_table = stage.ints({0, 1}, {2, 1}), .kv_lens = stage.ints({3, 3})};
  write.append(batch, args);
  batch = {.q_indptr = batch.q_indptr,
           .page_indptr = stage.ints({-1, 0, 3}),
           .page_indices = stage.ints({0, 1}),
           .last_page_len = stage.ints({1, 1})};
  write.append(batch, args);
  EXPECT_TRUE(stage.matches_host(cache));
}

TEST_F(SmallAppend, APositionOutsideTheTableGivesNaN) {
  args.positions = stage.ints({3, 4});
  write.append(batch, args);
  const Tensor k = stage.down(cache).select(1, 0);
  EXPECT_TRUE(std::isfinite(get(k, {1, 0, 0, 0})));
  EXPECT_TRUE(std::isnan(get(k, {1, 1, 0, 0})));
}

TEST_F(SmallAppend, RefusesArgumentsByName) {
  const auto refused = [&](Tensor AppendArgs::*field, const Tensor& value, const char* words) {
    AppendArgs changed = args;
    changed.*field = value;
    return fails([&] { write.append(batch, changed); }, words);
  };
  const Tensor head = stage.zeros(bf16, {2, 32});
  const Tensor heads = stage.zeros(bf16, {2, 2, 32});
  EXPECT_TRUE(refused(&AppendArgs::qkv, {}, "k is missing"));
  EXPECT_TRUE(refused(&AppendArgs::qkv, heads, "qkv has shape [2, 2, 32]"));
  EXPECT_TRUE(refused(&AppendArgs::qkv, stage.zeros(bf16, {2, 6, 40}).slice(2, 1, 33), "alignment of 16"));
  EXPECT_TRUE(refused(&AppendArgs::k, heads, "k was given, but so was qkv"));
  EXPECT_TRUE(refused(&AppendArgs::v_cache, {}, "v_cache is missing"));
  EXPECT_TRUE(refused(&AppendArgs::k_cache, stage.zeros(f16, {2, 2, 2, 32}), "k_cache has dtype f16"));
  EXPECT_TRUE(refused(&AppendArgs::q_out, Tensor(heads.data, bf16, {2, 2, 32}, {0, 32, 1}), "no elements overlap"));
  EXPECT_TRUE(refused(&AppendArgs::k_out, heads.slice(0, 0, 1), "k_out has shape"));
  EXPECT_TRUE(refused(&AppendArgs::slots, stage.zeros(f32, {2}), "accepted: int32 or int64"));
  EXPECT_TRUE(refused(&AppendArgs::slots, stage.ints({0}), "slots has shape [1]"));
  EXPECT_TRUE(refused(&AppendArgs::positions, stage.zeros(int64, {2, 2}), "axes = 3"));
  EXPECT_TRUE(refused(&AppendArgs::rope_table, {}, "rope_table is missing"));
  EXPECT_TRUE(refused(&AppendArgs::rope_sin, head, "rope_sin was given, but so was rope_table"));
  EXPECT_TRUE(refused(&AppendArgs::k_bias, head, "append.bias is false"));
  EXPECT_TRUE(refused(&AppendArgs::q_norm, head.select(0, 0), "no append.qk_norm"));
  EXPECT_TRUE(refused(&AppendArgs::v_scale, stage.zeros(f32, {1}), "only quantised tensors take a scale"));
  EXPECT_TRUE(refused(&AppendArgs::k_block_scales, head, "kv_dtype is not nvfp4"));
  EXPECT_TRUE(fails([&] { write.append({}, args); }, "slots is missing"));
  EXPECT_TRUE(fails([&] { write.mla_append(batch, {}); }, "planned for operation append"));
  args.slots = stage.ints({0, 1});
  EXPECT_TRUE(fails([&] { write.append({}, args); }, "positions is missing"));
  batch.v_page_table = batch.page_table;
  EXPECT_TRUE(fails([&] { write.append(batch, args); }, "so was slots"));
  EXPECT_TRUE(stage.matches_host(cache));
}

}  // namespace
}  // namespace attnjit::cache_test
