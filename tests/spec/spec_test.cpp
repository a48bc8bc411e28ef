#include "attnjit/spec.h"

#include <cmath>

#include "attnjit/model.h"
#include "spec/limits.h"
#include "spec/storage.h"
#include "spec/used_keys.h"
#include "support/refusal.h"

namespace attnjit::test {
namespace {

using enum DType;

Spec with(const std::string& members) { return Spec::from_json(R"({"heads": 8, "head_dim": 64, )" + members + "}"); }

std::string rope(const std::string& members) { return R"("position_encoding": {"type": "rope", )" + members + "}"; }
std::string scaling(const std::string& members) { return rope(R"("scaling": {)" + members + "}"); }

void expect_refusals(std::initializer_list<std::pair<std::string, std::string>> cases,
                     Spec (*read)(const std::string&) = with) {
  for (const auto& item : cases) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, item.second, [&] { read(item.first); }))
        << item.first.substr(0, 200);
  }
}

Spec whole(const std::string& text) { return Spec::from_json(text); }

TEST(Spec, FillsInDefaults) {
  const Spec spec = Spec{.heads = 8, .head_dim = 64}.resolved();
  EXPECT_EQ(spec.kv_heads, 8);
  EXPECT_EQ(spec.v_head_dim, 64);
  EXPECT_EQ(spec.dtype, bf16);
  EXPECT_EQ(spec.kv_dtype, bf16);
  EXPECT_EQ(spec.out_dtype, bf16);
  EXPECT_EQ(spec.page_size, 0);
  EXPECT_EQ(spec.scale, 0.125);
  EXPECT_TRUE(spec.mask.causal);
  EXPECT_EQ(spec, Spec::from_json(R"({"heads": 8, "head_dim": 64})"));

  const Spec fp8 = with(R"("dtype": "fp8_e4m3")");
  EXPECT_EQ(fp8.kv_dtype, fp8_e4m3);
  EXPECT_EQ(fp8.out_dtype, bf16);
  EXPECT_EQ(fp8.append.input_dtype, bf16);
  EXPECT_EQ(with(R"("dtype": "f32")").out_dtype, f32);
  EXPECT_EQ(with(R"("mask": {"sink_tokens": 0})"), spec);
}

TEST(Spec, ReadsAndPrintsEveryKey) {
  const Spec spec = Spec::from_json(R"({
    "heads": 28, "kv_heads": 4, "head_dim": 192, "v_head_dim": 128, "dtype": "f16", "kv_dtype": "nvfp4",
    "out_dtype": "bf16", "page_size": 5, "scale": 0.1, "softcap": 30, "sinks": true, "shared_kv": true,
    "mask": {"causal": false, "window": 100, "sink_tokens": 4, "chunk": 512, "custom": "tail"},
    "position_encoding": {"type": "rope", "theta": 5e5, "dim": 8, "offset": 128, "pairing": "interleaved",
      "apply": "on_write", "max_positions": 9000,
      "scaling": {"rope_type": "dynamic", "factor": 2, "original_max_position_embeddings": 4096}},
    "score_mod": "score +\n\tbias[kv_pos] // \"T5\"", "mask_mod": "doc[q_pos] == doc[kv_pos]",
    "tensors": {"doc": "int32", "bias": "f16"}, "batch_invariant": true,
    "append": {"bias": true, "qk_norm": {"eps": 1e-5}, "angles": "table", "mrope_sections": [2, 1, 1],
      "input_dtype": "f32"}})");
  Spec expected{.heads = 28,
                .kv_heads = 4,
                .head_dim = 192,
                .v_head_dim = 128,
                .dtype = f16,
                .kv_dtype = nvfp4,
                .out_dtype = bf16,
                .page_size = 5,
                .mask = {.causal = false, .window = 100, .sink_tokens = 4, .chunk = 512, .custom = CustomMask::tail},
                .scale = 0.1,
                .softcap = 30,
                .sinks = true,
                .shared_kv = true,
                .batch_invariant = true};
  expected.score_mod = "score +\n\tbias[kv_pos] // \"T5\"";
  expected.mask_mod = "doc[q_pos] == doc[kv_pos]";
  expected.tensors = {{"bias", f16}, {"doc", int32}};
  expected.append = {.bias = true,
                     .qk_norm = QkNorm{1e-5},
                     .angles = RopeAngles::table,
                     .mrope_sections = {2, 1, 1},
                     .input_dtype = f32};
  expected.position_encoding = {.type = PositionType::rope,
                                .theta = 5e5,
                                .dim = 8,
                                .offset = 128,
                                .pairing = RopePairing::interleaved,
                                .apply = RopeApply::on_write,
                                .max_positions = 9000};
  expected.position_encoding.scaling = RopeScaling{RopeType::dynamic, 2, 4096, 1};
  EXPECT_EQ(spec, expected);
  EXPECT_EQ(Spec::from_json(spec.to_json()), expected);
}

TEST(Spec, PrintsObjectFormsAndNulls) {
  const std::string text = with(R"("mask": "none", "position_encoding": "alibi")").to_json();
  EXPECT_TRUE(mentions(text, R"(
  "mask": {
    "causal": false,
    "window": null,
    "window_right": null,
    "sink_tokens": null,
    "chunk": null,
    "range": false,
    "custom": false
  },)"));
  EXPECT_TRUE(mentions(text, R"(
  "position_encoding": {
    "type": "alibi"
  },)"));
  EXPECT_TRUE(mentions(text, R"("softcap": null)"));
}

TEST(Spec, PrintsNoTextThatIsNotAscii) {
  Spec spec = with(R"("score_mod": "score")");
  spec.tensors = {{.name = "\xff"}};
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "tensors has the name", [&] { spec.to_json(); }));
  spec.score_mod = "score /* \xff */";
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "only ASCII", [&] { spec.to_json(); }));
}

TEST(Spec, UsedKeysTakeOneLineEach) {
  const Spec spec = with(R"("mask": {"window": 9}, "score_mod": "score // twice\r\n* 2")");
  EXPECT_EQ(detail::used_keys(spec, "check"), R"({
  "page_size": 0,
  "mask": {"causal":true,"window":9,"range":false,"custom":false}
})");
  const std::string all = detail::used_keys(spec, "a tool's kernel");
  EXPECT_TRUE(mentions(all, R"(
  "score_mod": "score // twice\r\n* 2",
)"));
  EXPECT_EQ(Spec::from_json(all), spec);
}

TEST(Spec, TakesCommonSpellings) {
  for (const char* word : {"f16", "FP16", "float16", "Half", "torch.float16", " f16 "})
    EXPECT_EQ(parse_dtype(word), f16);
  for (const char* word : {"BF16", "bfloat16", "torch.bfloat16"}) EXPECT_EQ(parse_dtype(word), bf16);
  for (const char* word : {"float8_e4m3fn", "fp8-e4m3", "F8_E4M3"}) EXPECT_EQ(parse_dtype(word), fp8_e4m3);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "e4m3fnuz", [] { parse_dtype("float8_e4m3fnuz"); }));

  const Spec plain = with(R"("position_encoding": "rope")");
  const std::string typed =
      "// Layer 0\r\n{\"heads\": 8.0, /* dim */ \"head_dim\": 6.4e1,\r\n\"mask\": \"CAUSAL\", \"position_encoding\": "
      "\"RoPE\", \"softcap\": null}\r\n";
  EXPECT_EQ(Spec::from_json(typed), plain);
  EXPECT_EQ(Spec::from_json("\xef\xbb\xbf" + typed), plain);
  std::string utf16 = "\xff\xfe";
  for (const char c : typed) utf16 += {c, '\0'};
  EXPECT_EQ(Spec::from_json(utf16), plain);
  EXPECT_EQ(with(scaling(R"("rope_type": "default")")), plain);
  EXPECT_EQ(with(scaling(R"("type": "linear", "factor": 2)")), with(scaling(R"("rope_type": "linear", "factor": 2)")));
  EXPECT_EQ(with(R"("score_mod": "b[0]", "tensors": [{"name": "b", "dtype": "f32"}])"),
            with(R"("score_mod": "b[0]", "tensors": {"b": "f32"})"));
}

TEST(Spec, RefusesMalformedDocuments) {
  expect_refusals({{"", "empty"},
                   {"[1]", "is a list; it must be a JSON object"},
                   {"{\n\"heads\": 8,,}", "line 2, column 12"},
                   {R"({"heads": 8, "head_dim": 64} {})", "not valid JSON"},
                   {R"({"heads": 8, "head_dim": 64})" + std::string("\0x", 2), "byte 28 is zero"},
                   {R"({"heads": 8, "head_dim": 64, /* " */ "scale": NaN})", R"(scale is "NaN")"},
                   {R"({"heads": 8, "head_dim": 64,})", "remove the comma"},
                   {R"({"heads": 8, "head_dim": 64, "scale": 1e999})", "overflow"},
                   {R"({"heads": 8, "heads": 8, "head_dim": 64})", "\"heads\" twice"},
                   {R"({"heads": 8})", "head_dim is missing"},
                   {std::string(100000, '['), "nested more than 32 deep"},
                   {std::string(detail::limits::spec_bytes + 1, ' '), "the limit is 1048576"}},
                  whole);
}

TEST(Spec, SuggestsTheNearestKey) {
  expect_refusals({{R"("pagesize": 16)", R"(did you mean "page_size")"},
                   {R"("KV_HEADS": 2)", R"(did you mean "kv_heads")"},
                   {R"("num_kv_heads": 2)", R"(did you mean "kv_heads")"},
                   {R"("sliding_window": 2)", "did you mean mask.window"},
                   {R"("mask": {"windw": 2})", R"("windw" in mask; did you mean "window")"},
                   {R"("zzzzzzzzzz\u001b": 2)", R"("zzzzzzzzzz\x1b"; use heads, kv_heads)"}});
}

TEST(Spec, RefusesValuesOutOfRange) {
  expect_refusals({{R"({"heads": 0, "head_dim": 64})", "heads is 0; it must be from 1 to 1024"},
                   {R"({"heads": 4294967304, "head_dim": 64})", "heads is 4294967304"},
                   {R"({"heads": 8.5, "head_dim": 64})", "heads is 8.5; it must be a whole number"},
                   {R"({"heads": true, "head_dim": 64})", "heads is true"},
                   {R"({"heads": 8, "head_dim": 100})", "head_dim is 100; it must be a multiple of 8"},
                   {R"({"heads": 8, "head_dim": 576, "v_head_dim": 512})", "576 with shared_kv"},
                   {R"({"heads": 8, "head_dim": 72, "kv_dtype": "nvfp4"})", "multiple of 16"}},
                  whole);
  expect_refusals({{R"("kv_heads": 3)", "kv_heads is 3"},
                   {R"("kv_heads": 0)", "kv_heads is 0"},
                   {R"("v_head_dim": 520)", "v_head_dim is 520"},
                   {R"("dtype": "int8")", "dtype is int8; it must be f16, bf16, fp8_e4m3 or f32"},
                   {R"("kv_dtype": "f16")", "kv_dtype is f16; it must be bf16, fp8_e4m3"},
                   {R"("out_dtype": "f32")", "out_dtype is f32"},
                   {R"("page_size": -1)", "page_size is -1"},
                   {R"("scale": 0)", "scale is 0"},
                   {R"("softcap": 1e39)", "softcap is 1e+39"},
                   {R"("sinks": 1)", "sinks is 1; it must be true or false"},
                   {R"("mask": "full")", "it must be none or causal"},
                   {R"("mask": {"window": 0})", "mask.window is 0"},
                   {R"("mask": {"custom": "head"})", R"(false, true or "tail")"},
                   {rope(R"("dim": 7)"), "dim is 7"},
                   {rope(R"("dim": 32, "offset": 40)"), "offset is 40"},
                   {rope(R"("theta": 1)"), "theta is 1"},
                   {scaling(R"("rope_type": "linear", "factor": -2)"), "factor is -2"}});
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "scale is nan",
                         [] { Spec{.heads = 1, .head_dim = 8, .scale = NAN}.resolved(); }));
}

TEST(Spec, RefusesWhatItWouldIgnoreOrCannotReconcile) {
  expect_refusals(
      {{R"("mask": {"sink_tokens": 4})", "no window"},
       {R"("position_encoding": {"type": "alibi", "theta": 10000})", "position_encoding.theta"},
       {R"("position_encoding": {"theta": 10000})", "position_encoding.type is missing"},
       {rope(R"("max_positions": 4096)"), "only dynamic and longrope"},
       {scaling(R"("rope_type": "linear", "factor": 2, "beta_fast": 3)"), "beta_fast is set"},
       {scaling(R"("rope_type": "linear", "factor": 2, "attention_factor": 3)"), "attention_factor is set"},
       {scaling(R"("rope_type": "linear", "type": "yarn", "factor": 2)"), "the same as rope_type"},
       {scaling(R"("rope_type": "yarn", "factor": 2)"), "original_max_position_embeddings is missing"},
       {scaling(
            R"("rope_type": "longrope", "original_max_position_embeddings": 64, "short_factor": [1], "long_factor": [1])"),
        "it must have 32"},
       {R"("tensors": {"bias": "f32"})", "used by no hook"},
       {R"("shared_kv": true, "v_head_dim": 128)", "at most head_dim"},
       {R"("shared_kv": true, "v_head_dim": 32, "position_encoding": "rope")", "at least v_head_dim"},
       {R"("append": {"angles": "table"})", "rotates nothing"},
       {rope(R"("apply": "on_write")") + R"(, "append": {"mrope_sections": [8, 8, 8]})", "add up to 32"}});
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "belongs to RoPE",
                         [] { Spec{.heads = 1, .head_dim = 8, .position_encoding = {.theta = 5}}.resolved(); }));
}

TEST(Spec, KeepsHooksToOneExpressionAndNamesToText) {
  EXPECT_NO_THROW(with(R"("score_mod": "[&] { float z = score; return z * z; }() /* ) */")"));
  expect_refusals(
      {{R"("score_mod": "score;")", "score_mod:1:6: a semicolon"},
       {R"("mask_mod": "true\n  ) } int x = (1")", "mask_mod:2:3: this bracket closes nothing"},
       {R"("score_mod": "tanhf(score")", "score_mod:1:6: this bracket is never closed"},
       {R"("score_mod": "score /* x")", "comment is never closed"},
       {R"("score_mod": "score // \\")", "without backslashes"},
       {R"("score_mod": "score\n#include <x>")", "preprocessor"},
       {R"("score_mod": " // nothing")", "there is no code"},
       {R"("score_mod": ")" + std::string(4097, '1') + '"', "the limit is 4096"},
       {R"("score_mod": "score", "tensors": {"a, int b": "f32"})", "a name must be a letter"},
       {R"("score_mod": "score", "tensors": {"score": "f32"})", "already means something"},
       {R"("score_mod": "score", "tensors": {"float": "f32"})", "already means something"},
       {R"("score_mod": "b[0]", "tensors": {"b": "nvfp4"})", "tensors.b is nvfp4"},
       {R"("score_mod": "b[0]", "tensors": [{"name": "b", "dtype": "f32"}, {"name": "b", "dtype": "f16"}])", "twice"}});
}

TEST(Spec, ReadsAndPrintsRangesListsAndTheInputsOfHooks) {
  const Spec spec = with(R"hook("mask": {"causal": false, "window_right": 0, "range": true}, "bias": "bfloat16",
      "select": {"count": 5, "unit": 64, "per": "kv_head", "queries": 128}, "score_mod": "score * t + b(head, n)",
      "tensors": {"b": {"dtype": "f16", "rank": 2}}, "scalars": {"t": "f32", "n": "int32"})hook");
  EXPECT_EQ(spec.mask, (Mask{.causal = false, .window_right = 0, .range = true}));
  EXPECT_EQ(spec.bias, bf16);
  EXPECT_EQ(spec.select, (Select{5, 64, SelectPer::kv_head, 128}));
  EXPECT_EQ(spec.tensors, (std::vector<HookTensor>{{"b", f16, 2}}));
  EXPECT_EQ(spec.scalars, (std::vector<HookScalar>{{"n", int32}, {"t", f32}}));
  EXPECT_EQ(Spec::from_json(spec.to_json()), spec);
  EXPECT_TRUE(mentions(detail::used_keys(with(R"("select": {"count": 7})"), "check"),
                       R"("select": {"count":7,"unit":1,"per":"query","queries":1})"));
  const Spec rotated = with(R"("select": {"count": 7}, "position_encoding": "rope")");
  EXPECT_TRUE(mentions(detail::used_keys(rotated, "schedule"), "position_encoding"));
}

TEST(Spec, ReadsScalesForEachRow) {
  EXPECT_EQ(with(R"("kv_dtype": "int8", "kv_scales": {})").kv_scales, KvScales{});
  const Spec spec = Spec::from_json(R"({"heads": 64, "kv_heads": 1, "head_dim": 512, "shared_kv": true,
      "kv_dtype": "fp8_e4m3", "kv_scales": {"block": 64, "type": "e8m0", "tail": 64}})");
  EXPECT_EQ(spec.kv_scales, (KvScales{64, ScaleType::e8m0, 64}));
  EXPECT_EQ(Spec::from_json(spec.to_json()), spec);
  EXPECT_EQ(detail::key_bytes(spec), 584);
  expect_refusals({{R"("kv_scales": {})", "with kv_scales, kv_dtype is bf16; it must be fp8_e4m3 or int8"},
                   {R"("kv_dtype": "int8", "kv_scales": {"block": 16})", "it must be 32, 64, 128 or 256"},
                   {R"("kv_dtype": "int8", "kv_scales": {"block": 256})", "it must divide a row's"},
                   {R"("kv_dtype": "int8", "kv_scales": {"tail": 64})", "without shared_kv it must be 0"},
                   {R"("kv_dtype": "int8", "shared_kv": true, "kv_scales": {"tail": 8})", "multiples of 64"},
                   {R"("kv_dtype": "int8", "kv_scales": {"type": "f16"})", "f32 or e8m0"}});
}

TEST(Spec, ReadsAnIndexerAndGivesTheSpecOfItsCache) {
  const Spec spec = with(R"("page_size": 64, "select": {"count": 513, "unit": 4},
                            "indexer": {"heads": 4, "dtype": "fp8", "last": 2})");
  EXPECT_EQ(spec.indexer, (Indexer{4, 128, fp8_e4m3, IndexScore::relu_sum, 0, 2}));
  EXPECT_EQ(Spec::from_json(spec.to_json()), spec);
  EXPECT_EQ(spec.index_cache(), Spec::from_json(R"({"heads": 4, "kv_heads": 1, "head_dim": 128, "shared_kv": true,
                                                    "kv_dtype": "fp8_e4m3", "kv_scales": {}, "page_size": 16})"));
  expect_refusals(
      {{R"("indexer": {"heads": 4})", "set select"},
       {R"("select": {"count": 4}, "indexer": {"heads": 129})", "indexer.heads is 129"},
       {R"("select": {"count": 4}, "indexer": {"heads": 4, "head_dim": 96})", "64, 128, 192 or 256"},
       {R"("select": {"count": 4}, "indexer": {"heads": 4, "first": 3, "last": 2})", "indexer.last is 2"},
       {R"("select": {"count": 4, "queries": 2}, "indexer": {"heads": 4})", "with an indexer it must be 1"},
       {R"("select": {"count": 4, "per": "head"}, "indexer": {"heads": 4})", "select.per must be query"},
       {R"("select": {"count": 1, "unit": 4}, "indexer": {"heads": 4})", "the unfinished unit"},
       {R"("select": {"count": 4, "unit": 3}, "page_size": 16, "indexer": {"heads": 4})", "multiple of select.unit"},
       {R"("select": {"count": 4}, "indexer": {"heads": 1, "score": "max"})", "a multiple of 16"},
       {R"("select": {"count": 4, "unit": 16}, "indexer": {"heads": 2, "score": "max"})", "one for each list"}});
}

TEST(Spec, RefusesBadRangesListsAndInputs) {
  expect_refusals({{R"("mask": {"window_right": 4})", "set mask.causal to false"},
                   {R"("mask": {"causal": false, "window_right": -1})", "mask.window_right is -1"},
                   {R"("bias": "int8")", "bias is int8; it must be f16, bf16 or f32"},
                   {R"("bias": true)", "bias is true"},
                   {R"("select": {})", "select.count is missing"},
                   {R"("select": 8)", "select is 8"},
                   {R"("select": {"count": 0})", "select.count is 0"},
                   {R"("select": {"count": 1, "unit": 257})", "select.unit is 257; it must be from 1 to 256"},
                   {R"("select": {"count": 1, "per": "token"})", "query, kv_head or head"},
                   {R"("select": {"count": 1, "queries": 0})", "select.queries is 0"},
                   {R"("score_mod": "b[0]", "tensors": {"b": {"dtype": "f32", "rank": 5}})", "tensors.b.rank is 5"},
                   {R"("score_mod": "t", "scalars": {"t": "f16"})", "scalars.t is f16; it must be f32 or int32"},
                   {R"("score_mod": "t", "scalars": {"t; int u": "f32"})", "a name must be a letter"},
                   {R"("score_mod": "score /* t */", "scalars": {"t": "f32"})", "scalars.t is used by no hook"},
                   {R"("score_mod": "t", "scalars": {"t": "f32"}, "tensors": {"t": "f32"})", "and so has tensors"},
                   {R"("append": {"input_dtype": "fp8_e4m3"})", "append.input_dtype is fp8_e4m3"},
                   {R"("kv_dtype": "fp8", "append": {"input_dtype": "fp8", "bias": true})", "needs real values"}});
}

TEST(Deployment, ChangesOnlyWhatItNames) {
  const Deployment half{.page_size = 16, .dtype = f16};
  EXPECT_EQ(half.apply(with(R"("sinks": true)")), with(R"("sinks": true, "page_size": 16, "dtype": "f16")"));
  EXPECT_EQ(half.apply(with(R"("kv_dtype": "int8")")).kv_dtype, int8);

  const Spec grouped{.heads = 24, .kv_heads = 4, .head_dim = 64};
  EXPECT_EQ(Deployment{.tensor_parallel = 2}.apply(grouped),
            (Spec{.heads = 12, .kv_heads = 2, .head_dim = 64}.resolved()));
  EXPECT_EQ(Deployment{.tensor_parallel = 8}.apply(grouped),
            (Spec{.heads = 3, .kv_heads = 1, .head_dim = 64}.resolved()));
  for (const int gpus : {0, 3, 16}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "24 heads",
                           [&] { Deployment{.tensor_parallel = gpus}.apply(grouped); }));
  }
}

}  // namespace
}  // namespace attnjit::test
