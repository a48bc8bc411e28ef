// Models whose layers differ from each other, or whose configs have keys of their own.
#include "models.h"
#include "support/refusal.h"

namespace attnjit::test {
namespace {

TEST(ModelLayers, Gemma4HasWiderFullLayers) {
  const Model gemma = model("gemma4", R"("text_config": {"attention_k_eq_v": true, "num_global_key_value_heads": 2,
      "num_hidden_layers": 8, "num_kv_shared_layers": 2, "use_bidirectional_attention": "vision"})");
  EXPECT_EQ(pattern(gemma), "WWWWWFWF");
  EXPECT_EQ(shape_of(gemma.layer(0)), (std::vector{8, 4, 256, 256, 256}));
  EXPECT_EQ(gemma.layer(0).position_encoding.theta, 1e4);
  const Spec full = gemma.layer(5);
  EXPECT_EQ(shape_of(full), (std::vector{8, 2, 512, 512, 512}));
  EXPECT_EQ(full.scale, 1);
  EXPECT_TRUE(full.mask.causal);
  EXPECT_FALSE(full.shared_kv);
  EXPECT_EQ(full.position_encoding.scaling->partial_rotary_factor, 0.25);
  EXPECT_EQ(Spec::from_json(full.to_json()), full);
  EXPECT_TRUE(has_note(gemma, "from layer 6 on"));
  EXPECT_TRUE(has_note(gemma, "gives V an RMS norm"));
}

TEST(ModelLayers, ReadsPerLayerConfig) {
  const Model saved =
      model("gemma4_text", R"("per_layer_config": {"05": {"head_dim": 384, "num_key_value_heads": 1}})");
  EXPECT_EQ(shape_of(saved.layer(5)), (std::vector{8, 1, 384, 384, 384}));
  EXPECT_EQ(shape_of(saved.layer(11)), (std::vector{8, 4, 256, 256, 256}));
  EXPECT_EQ(pattern(model("mistral", R"("per_layer_config": {"2": {"sliding_window": null}})")), "WWFWWWWW");
}

TEST(ModelLayers, MimoHasSinksAndMoreKvHeadsInWindows) {
  const Model mimo = model("mimo_v2_flash", R"("sliding_window_size": 64, "swa_rope_theta": 2e4)");
  EXPECT_EQ(pattern(mimo), "FWWWWFWW");
  EXPECT_EQ(shape_of(mimo.layer(0)), (std::vector{64, 4, 192, 128, 64}));
  EXPECT_EQ(shape_of(mimo.layer(1)), (std::vector{64, 8, 192, 128, 64}));
  EXPECT_FALSE(mimo.layer(0).sinks);
  EXPECT_TRUE(mimo.layer(1).sinks);
  EXPECT_EQ(mimo.layer(1).mask.window, 65);
  EXPECT_EQ(mimo.layer(0).position_encoding.theta, 5e6);
  EXPECT_EQ(mimo.layer(1).position_encoding.theta, 2e4);
  EXPECT_TRUE(has_note(mimo, "attention_value_scale"));
  EXPECT_EQ(pattern(model("mimo_v2_flash", R"("num_hidden_layers": 3, "hybrid_layer_pattern": [1, 0, 1])"), 3), "WFW");
}

TEST(ModelLayers, HeadsAndRopeMayDifferByLayer) {
  const std::string two = R"("num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"], )";
  const Model laguna = model("laguna", two + R"("num_attention_heads_per_layer": [48, 72])");
  EXPECT_EQ(shape_of(laguna.layer(0)), (std::vector{48, 8, 128, 128, 64}));
  EXPECT_EQ(shape_of(laguna.layer(1)), (std::vector{72, 8, 128, 128, 128}));
  EXPECT_TRUE(has_note(laguna, "by a gate"));

  const Model step =
      model("step3p7", two + R"("sliding_window": 512, "num_attention_groups": 4, "rope_theta": [5e6, 1e4],
      "partial_rotary_factors": [0.5, 1], "attention_other_setting": {"num_attention_heads": 96},
      "rope_scaling": {"rope_type": "linear", "factor": 2})");
  EXPECT_EQ(shape_of(step.layer(0)), (std::vector{64, 4, 128, 128, 64}));
  EXPECT_EQ(shape_of(step.layer(1)), (std::vector{96, 4, 128, 128, 128}));
  EXPECT_EQ(step.layer(0).position_encoding.theta, 5e6);
  EXPECT_TRUE(step.layer(0).position_encoding.scaling);
  EXPECT_FALSE(step.layer(1).position_encoding.scaling);

  EXPECT_EQ(pattern(model("muse_glimmer_text", R"("num_hidden_layers": 6)"), 6), "WfWWWf");
  EXPECT_EQ(pattern(model("muse_glimmer_text", two + R"("layer_rope_theta": [1e4, 0])"), 2), "Fw");
}

TEST(ModelLayers, HybridsCountTheirLayersByThePattern) {
  const Model older =
      model("nemotron_h", R"("hybrid_override_pattern": "M*E-*", "rope_theta": 1e4, "num_hidden_layers": 9)");
  EXPECT_EQ(older.layers(), 5);
  EXPECT_EQ(pattern(older, 5), "-f--f");
  const Model newer = model("nemotron_h", R"("layers_block_type": ["mamba", "attention", "moe", "full_attention"])");
  EXPECT_EQ(newer.layers(), 4);
  EXPECT_EQ(pattern(newer, 4), "-f-f");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "made of M, E",
                         [] { model("nemotron_h", R"("hybrid_override_pattern": "M?")"); }));

  const Model searched = model("nemotron-nas", R"("num_hidden_layers": 2, "block_configs": [
      {"attention": {"no_op": true, "n_heads_in_group": null}}, {"attention": {"n_heads_in_group": 16}}])");
  EXPECT_EQ(pattern(searched, 2), "-F");
  EXPECT_EQ(searched.layer(1).kv_heads, 2);
}

TEST(ModelLayers, KnowsOtherSpellingsOfTheShape) {
  EXPECT_EQ(model("exaone", R"("num_layers": 7)").layers(), 7);
  const Model dbrx = model("dbrx", R"("d_model": 6144, "n_heads": 48, "n_layers": 40,
      "attn_config": {"kv_n_heads": 8, "rope_theta": 5e5, "clip_qkv": 8})");
  EXPECT_EQ(dbrx.layers(), 40);
  EXPECT_EQ(shape_of(dbrx.layer(0)), (std::vector{48, 8, 128, 128, 128}));
  EXPECT_EQ(dbrx.layer(0).position_encoding.theta, 5e5);
  EXPECT_TRUE(has_note(dbrx, "clip_qkv"));

  const Spec glm =
      model("chatglm", R"("multi_query_attention": true, "multi_query_group_num": 2, "rope_ratio": 500)").layer(0);
  EXPECT_EQ(shape_of(glm), (std::vector{32, 2, 128, 128, 64}));
  EXPECT_EQ(glm.position_encoding.theta, 5e6);
  EXPECT_EQ(glm.position_encoding.pairing, RopePairing::interleaved);

  const Spec absorbed = model("minicpm3").absorbed(0);
  EXPECT_EQ(shape_of(absorbed), (std::vector{40, 1, 288, 256, 32}));
  EXPECT_EQ(absorbed.position_encoding.pairing, RopePairing::half);
}

TEST(ModelLayers, PhimoesMagnitudeFollowsTheContextServed) {
  const std::string phi = R"("hidden_size": 256, "rope_scaling": {"type": "longrope", "short_factor": [1, 1, 1, 1],
      "long_factor": [1, 2, 3, 4], "short_mscale": 1.25, "long_mscale": 1.5, "original_max_position_embeddings": 64})";
  EXPECT_EQ(model("phimoe", phi).layer(0).position_encoding.scaling->attention_factor, 1.25);
  EXPECT_EQ(model("phimoe", phi, {.max_positions = 65}).layer(0).position_encoding.scaling->attention_factor, 1.5);
}

TEST(ModelLayers, FindsTheDecoderUnderLanguageConfig) {
  const Model tiny = model("deepseek_vl_v2", R"("language_config": {"model_type": "deepseek_v2", "use_mla": false,
      "hidden_size": 1280, "num_attention_heads": 10, "kv_lora_rank": null, "qk_nope_head_dim": 0, "v_head_dim": 0})");
  EXPECT_FALSE(tiny.latent());
  EXPECT_EQ(shape_of(tiny.layer(0)), (std::vector{10, 10, 128, 128, 128}));
  EXPECT_EQ(tiny.layer(0).position_encoding.pairing, RopePairing::half);
}

TEST(ModelLayers, EncodersSeeBothWays) {
  EXPECT_FALSE(model("qwen2", R"("is_causal": false)").layer(0).mask.causal);
  EXPECT_FALSE(model("bert").layer(0).mask.causal);
  EXPECT_FALSE(model("clip_vision_model").layer(0).mask.causal);
  EXPECT_TRUE(model("bert", R"("is_decoder": true)").layer(0).mask.causal);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_spec, "relative_key",
                         [] { model("bert", R"("position_embedding_type": "relative_key")"); }));
}

}  // namespace
}  // namespace attnjit::test
