#include "attnjit/model.h"

#include <cmath>

#include "attnjit/planner.h"
#include "models.h"
#include "spec/model/family.h"
#include "support/files.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace attnjit::test {
namespace {

TEST(Model, ImportsALlama) {
  const Model llama = model("llama", R"("hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 4,
                                        "num_hidden_layers": 3, "rope_theta": 5e5, "torch_dtype": "float16")");
  const Spec expected{.heads = 16,
                      .kv_heads = 4,
                      .head_dim = 64,
                      .dtype = DType::f16,
                      .position_encoding = {.type = PositionType::rope, .theta = 5e5, .apply = RopeApply::on_write}};
  EXPECT_EQ(llama.layers(), 3);
  EXPECT_EQ(llama.layer(2), expected.resolved());
  EXPECT_TRUE(llama.notes().empty());
  const Spec unrotated{.heads = 16, .kv_heads = 4, .head_dim = 64, .dtype = DType::f16};
  const std::vector<ModelPart> parts = {{llama.layer(0), Operation::attention},
                                        {llama.layer(0), Operation::check},
                                        {llama.layer(0), Operation::append},
                                        {llama.layer(0), Operation::merge},
                                        {unrotated.resolved(), Operation::append}};
  EXPECT_EQ(llama.parts(), parts);
}

TEST(Model, EveryFamilyImportsFromItsDefaults) {
  for (const std::string_view family : detail::family_names()) {
    // The defaults of glm4_moe alone give a head_dim of 42.
    const Model imported = model(std::string(family), family == "glm4_moe" ? R"("head_dim": 128)" : "");
    EXPECT_EQ(imported.type(), family);
    EXPECT_GE(imported.parts().size(), 4U) << family;
    for (const ModelPart& part : imported.parts()) {
      EXPECT_NO_THROW(Planner().plan(part.spec, part.operation, Arch::sm_90a)) << family;
    }
  }
}

TEST(Model, EveryPartOfALatentModelCanBePlannedWhenQuantised) {
  for (const Deployment& quantised : {Deployment{.kv_dtype = DType::fp8_e4m3}, Deployment{.dtype = DType::fp8_e4m3}}) {
    const std::vector<ModelPart> parts = model("deepseek_v3", "", quantised).parts();
    EXPECT_EQ(parts.size(), 15U);
    for (const ModelPart& part : parts) EXPECT_NO_THROW(Planner().plan(part.spec, part.operation, Arch::sm_90a));
  }
}

TEST(Model, KnowsEachFamilysPatternOfLayers) {
  EXPECT_EQ(pattern(model("gpt_oss")), "WFWFWFWF");
  EXPECT_EQ(pattern(model("gemma2")), "WFWFWFWF");
  EXPECT_EQ(pattern(model("gemma3_text")), "WWWWWFWW");
  EXPECT_EQ(pattern(model("cohere2")), "WWWfWWWf");
  EXPECT_EQ(pattern(model("llama4_text")), "CCCfCCCf");
  EXPECT_EQ(pattern(model("llama4_text", R"("attention_chunk_size": null)")), "FFFfFFFf");
  EXPECT_EQ(pattern(model("smollm3")), "FFFfFFFf");
  EXPECT_EQ(pattern(model("qwen3_next")), "---F---F");
  EXPECT_EQ(pattern(model("qwen3_5", R"("text_config": {"full_attention_interval": 2})")), "-F-F-F-F");
  EXPECT_EQ(pattern(model("kimi_linear", R"("linear_attn_config": {"full_attn_layers": [4, 8]})")), "---f---f");
  EXPECT_EQ(pattern(model("mistral")), "WWWWWWWW");
  EXPECT_EQ(pattern(model("mistral", R"("sliding_window": null)")), "FFFFFFFF");
  EXPECT_EQ(pattern(model("qwen2", R"("sliding_window": 9, "max_window_layers": 5)")), "FFFFFFFF");
  EXPECT_EQ(pattern(model("qwen2", R"("use_sliding_window": true, "max_window_layers": 5)")), "FFFFFWWW");
  EXPECT_EQ(
      pattern(model("gemma2", R"("num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"])"), 2),
      "FW");
}

TEST(Model, KnowsEachFamilysOwnKeys) {
  const Spec gemma = model("gemma2", R"("query_pre_attn_scalar": 144, "head_dim": 128)").layer(0);
  EXPECT_DOUBLE_EQ(*gemma.scale, 1.0 / 12);
  EXPECT_EQ(gemma.softcap, 50);
  EXPECT_TRUE(model("gpt_oss").layer(1).sinks);
  EXPECT_EQ(model("gpt_oss").layer(1).position_encoding.scaling->truncate, false);
  EXPECT_EQ(model("qwen3", R"("rms_norm_eps": 1e-4)").layer(0).append.qk_norm, QkNorm{1e-4});
  EXPECT_EQ(model("qwen2_vl").layer(0).append.mrope_sections, (std::vector{16, 24, 24}));
  EXPECT_EQ(model("gpt_neox", R"("hidden_size": 512, "num_attention_heads": 4, "rotary_pct": 0.5)")
                .layer(0)
                .position_encoding.dim,
            64);
  EXPECT_EQ(model("gptj").layer(0).position_encoding.pairing, RopePairing::interleaved);
  EXPECT_EQ(model("bloom", R"("n_embed": 640, "n_head": 8)").layer(0).head_dim, 80);
  EXPECT_DOUBLE_EQ(*model("gpt2", R"("scale_attn_by_inverse_layer_idx": true)").layer(3).scale, 1.0 / 32);
  EXPECT_EQ(model("falcon", R"("num_kv_heads": 71)").layer(0).kv_heads, 1);
  EXPECT_EQ(model("falcon", R"("multi_query": false)").layer(0).kv_heads, 71);
  EXPECT_EQ(model("falcon", R"("alibi": true)").layer(0).position_encoding.type, PositionType::alibi);
  EXPECT_TRUE(mentions(model("falcon", R"("alibi": true)").notes().at(0), "slopes"));
}

TEST(Model, NotesPaliGemmasTwoWayPrefix) {
  const Model imported = model("paligemma", R"("text_config": {"model_type": "gemma"}, "vision_config": {})");
  EXPECT_TRUE(mentions(imported.notes().at(0), "a prefix whose tokens all see each other"));
}

TEST(Model, ReadsBothSpellingsOfRope) {
  EXPECT_EQ(
      model("phi", R"("rope_theta": 7e4, "partial_rotary_factor": 0.25, "rope_scaling": {"type": "yarn", "factor": 4})")
          .layer(0),
      model("phi", R"("rope_parameters": {"rope_type": "yarn", "rope_theta": 7e4, "partial_rotary_factor": 0.25,
                            "factor": 4, "original_max_position_embeddings": 2048})")
          .layer(0));

  const Model older =
      model("gemma3",
            R"("text_config": {"rope_local_base_freq": 500, "rope_scaling": {"rope_type": "linear", "factor": 8}})");
  const Model newer = model("gemma3_text", R"("rope_parameters": {"sliding_attention": {"rope_theta": 500},
                            "full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 1e6}})");
  EXPECT_EQ(older.parts(), newer.parts());
  EXPECT_EQ(older.layer(0).position_encoding.theta, 500);
  EXPECT_FALSE(older.layer(0).position_encoding.scaling);
  EXPECT_EQ(older.layer(5).position_encoding.theta, 1e6);
  EXPECT_EQ(older.layer(5).position_encoding.scaling->factor, 8);
}

TEST(Model, LongropeKeepsItsMagnitudeWhateverTheContextServed) {
  const std::string phi = R"("hidden_size": 32, "num_attention_heads": 4, "max_position_embeddings": 512,
      "original_max_position_embeddings": 64,
      "rope_scaling": {"type": "su", "short_factor": [1, 1, 1, 1], "long_factor": [1, 2, 3, 4]})";
  for (const std::optional<int> served : {std::optional<int>{}, std::optional{100}}) {
    const PositionEncoding rope = model("phi3", phi, {.max_positions = served}).layer(0).position_encoding;
    EXPECT_EQ(rope.max_positions, served.value_or(64));
    EXPECT_DOUBLE_EQ(*rope.scaling->attention_factor, std::sqrt(1.5));
  }
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "max_positions is 9", [] { model("llama", "", {.max_positions = 9}); }));
}

TEST(Model, GivesBothFormsOfLatentAttention) {
  const Model deepseek = model("kimi_k25", R"("text_config": {"model_type": "kimi_k2", "num_attention_heads": 64,
      "rope_scaling": {"type": "yarn", "factor": 32, "mscale": 1, "mscale_all_dim": 1}})",
                               {.page_size = 64, .tensor_parallel = 4});
  const double scale = std::pow(1 + 0.1 * std::log(32), 2) / std::sqrt(192);
  const Spec expanded = deepseek.layer(0);
  const Spec absorbed = deepseek.absorbed(0);
  const auto shape = [](const Spec& spec) {
    return std::vector{spec.heads,
                       *spec.kv_heads,
                       spec.head_dim,
                       *spec.v_head_dim,
                       spec.position_encoding.offset,
                       *spec.position_encoding.dim};
  };
  EXPECT_EQ(shape(expanded), (std::vector{16, 16, 192, 128, 128, 64}));
  EXPECT_EQ(shape(absorbed), (std::vector{16, 1, 576, 512, 512, 64}));
  EXPECT_TRUE(absorbed.shared_kv);
  EXPECT_DOUBLE_EQ(*expanded.scale, scale);
  EXPECT_DOUBLE_EQ(*absorbed.scale, scale);
  EXPECT_EQ(absorbed.position_encoding.scaling->attention_factor, 1);
  EXPECT_EQ(deepseek.parts().size(), 12U);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "no latent attention", [] { model("llama").absorbed(0); }));
}

TEST(Model, ReadsAFolderAndWhatPythonWrites) {
  const ScratchFolder folder;
  detail::write_file(
      folder / "config.json",
      R"({"model_type": "gpt2", "n_head": 4, "n_head": 6, "limit": [-Infinity, NaN], "name": "\" NaN"})");
  EXPECT_EQ(Model::open(folder.path()).layer(0).heads, 6);
}

TEST(Model, ReadsAConfigOfSeveralMegabytes) {
  const ScratchFolder folder;
  const std::string start = R"({"model_type": "llama", "quantization_config": ")";
  detail::write_file(folder / "config.json", start + std::string(std::size_t{4} << 20, 'x') + R"("})");
  EXPECT_EQ(Model::open(folder.path()).layers(), 32);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "the limit is 16777216",
                         [&] { Model::from_json(start + std::string(std::size_t{16} << 20, 'x') + R"("})"); }));
}

TEST(Model, RefusesByName) {
  using enum ErrorCode;
  EXPECT_TRUE(fails_with(unsupported, "\"mamba2\"", [] { model("mamba2"); }));
  EXPECT_TRUE(fails_with(unsupported, "text_config.model_type is \"rwkv\"",
                         [] { model("llava", R"("text_config": {"model_type": "rwkv"})"); }));
  EXPECT_TRUE(fails_with(invalid_spec, "model_type is missing",
                         [] { Model::from_json(R"({"architectures": ["LlamaForCausalLM"]})"); }));
  EXPECT_TRUE(fails_with(unsupported, "\"linear_attention\", not softmax self-attention; layer 3",
                         [] { model("qwen3_next").layer(0); }));
  EXPECT_TRUE(fails_with(unsupported, "linear_attention", [] { model("qwen3_next").parts(0); }));
  EXPECT_TRUE(
      fails_with(unsupported, "bidirectional", [] { model("gemma3_text", R"("use_bidirectional_attention": true)"); }));
  EXPECT_TRUE(
      fails_with(invalid_spec, "\"spiral\"", [] { model("llama", R"("rope_parameters": {"rope_type": "spiral"})"); }));
  EXPECT_TRUE(fails_with(invalid_spec, "layer_types[1] is missing",
                         [] { model("gemma2", R"("layer_types": ["full_attention"])"); }));
  EXPECT_TRUE(
      fails_with(invalid_spec, "num_attention_heads is 0", [] { model("llama", R"("num_attention_heads": 0)"); }));
  EXPECT_TRUE(fails_with(invalid_spec, "at most 4096", [] { model("llama", R"("num_hidden_layers": 100000000)"); }));
  EXPECT_TRUE(fails_with(invalid_argument, "layers 0 to 31", [] { model("llama").layer(32); }));
  EXPECT_TRUE(fails_with(invalid_argument, "layer is -1", [] { model("llama").parts(-1); }));
}

}  // namespace
}  // namespace attnjit::test
