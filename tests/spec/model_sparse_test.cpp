// Models that see only the keys that an indexer picks.
#include "models.h"
#include "support/refusal.h"

namespace attnjit::test {
namespace {

TEST(SparseModel, LatentModelsSelectSingleKeys) {
  const Model sparse = model("deepseek_v32", R"("layer_types": ["deepseek_sparse_attention"], "num_hidden_layers": 1)");
  EXPECT_EQ(sparse.layer(0).select, Select{.count = 2048});
  EXPECT_EQ(sparse.absorbed(0).select, Select{.count = 2048});
  EXPECT_EQ(model("deepseek_v3", R"("index_topk": 64)").absorbed(0).select, Select{.count = 64});
  EXPECT_FALSE(model("deepseek_v3").layer(0).select);
  EXPECT_EQ(shape_of(model("glm_moe_dsa", R"("head_dim": 192)").layer(0)), (std::vector{64, 64, 256, 256, 64}));
}

TEST(SparseModel, NotesLayersThatReuseLists) {
  const auto reuses = [](const std::string& member) {
    return has_note(model("glm_moe_dsa", R"("num_hidden_layers": 3, )" + member), "have no indexer");
  };
  EXPECT_TRUE(reuses(R"("indexer_types": ["full", "shared", "full"])"));
  EXPECT_TRUE(reuses(R"("index_topk_pattern": "FFS")"));
  EXPECT_TRUE(reuses(R"("index_topk_freq": 4)"));
  EXPECT_FALSE(reuses(R"("index_topk_freq": 4, "index_skip_topk_offset": 3)"));
  EXPECT_FALSE(reuses(R"("index_topk_pattern": "FFF")"));
}

TEST(SparseModel, KimiSelectsInItsListedLayers) {
  const Model kimi =
      model("kimi_linear", R"("linear_attn_config": {"full_attn_layers": [4, 8]}, "mla_use_output_gate": true,
      "dsa_config": {"dsa_layers": [8], "index_topk": 512})");
  EXPECT_EQ(pattern(kimi), "---f---f");
  EXPECT_FALSE(kimi.layer(3).select);
  EXPECT_EQ(kimi.layer(7).select, Select{.count = 512});
  EXPECT_TRUE(has_note(kimi, "by a gate"));
}

TEST(SparseModel, MinimaxHasAListOfBlocksForEachKvHead) {
  const Model older = model("minimax_m3_vl", R"("text_config": {"num_hidden_layers": 2, "sparse_attention_config":
      {"sparse_attention_freq": [0, 1], "sparse_topk_blocks": 8, "sparse_block_size": 64}})");
  const Model newer =
      model("minimax_m3_vl_text", R"("num_hidden_layers": 2, "index_topk_blocks": 8, "index_block_size": 64,
      "layer_types": ["full_attention", "indexed_attention"])");
  EXPECT_FALSE(older.layer(0).select);
  EXPECT_EQ(older.layer(1).select, (Select{.count = 8, .unit = 64, .per = SelectPer::kv_head}));
  EXPECT_EQ(older.parts(), newer.parts());
}

TEST(SparseModel, Qwen4ListsItsUnfinishedUnitToo) {
  EXPECT_EQ(pattern(model("qwen4")), "---F---F");
  EXPECT_EQ(model("qwen4").layer(3).select, (Select{.count = 513, .unit = 4}));
}

TEST(SparseModel, DeepseekV4GivesItsWindowedPart) {
  const Model older = model("deepseek_v4", R"("num_hidden_layers": 2, "compress_ratios": [0, 4, 0],
      "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536})");
  const Spec plain = older.layer(0), compressed = older.layer(1);
  EXPECT_EQ(shape_of(plain), (std::vector{64, 1, 512, 512, 64}));
  EXPECT_TRUE(plain.shared_kv && plain.sinks);
  EXPECT_EQ(plain.mask.window, 128);
  EXPECT_EQ(plain.position_encoding.offset, 448);
  EXPECT_EQ(plain.position_encoding.theta, 1e4);
  EXPECT_FALSE(plain.position_encoding.scaling);
  EXPECT_EQ(compressed.position_encoding.theta, 160000);
  EXPECT_EQ(compressed.position_encoding.scaling->attention_factor, 1);
  EXPECT_TRUE(has_note(older, "an entry for each 4 tokens"));

  const Model newer = model("deepseek_v4", R"("num_hidden_layers": 2, "partial_rotary_factor": 0.125,
      "layer_types": ["sliding_attention", "compressed_sparse_attention"],
      "rope_parameters": {"main": {"rope_theta": 1e4}, "compress": {"rope_type": "yarn", "rope_theta": 160000,
                          "factor": 16, "original_max_position_embeddings": 65536, "attention_factor": 1}})");
  EXPECT_EQ(older.parts(), newer.parts());
}

TEST(SparseModel, NeverPassesForADenseOne) {
  for (const std::string key :
       {"index_topk", "dsa_config", "sparse_attention_config", "indexer_budget", "blocksparse_num_local_blocks"}) {
    EXPECT_TRUE(fails_with(ErrorCode::unsupported, key, [&] { model("llama", '"' + key + R"(": 4)"); }));
    EXPECT_NO_THROW(model("llama", '"' + key + R"(": null)"));
  }
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "layer_types",
                         [] { model("llama", R"("layer_types": ["indexed_attention"])"); }));
  EXPECT_TRUE(has_note(model("deepseek_v32", R"("index_kpool": 4)"), "index_kpool"));
  EXPECT_TRUE(has_note(model("llama", R"("attn_output_gate": true)"), "attn_output_gate"));
  EXPECT_TRUE(model("mixtral", R"("decoder_sparse_step": 1, "mlp_layer_types": ["sparse"], "image_token_index": 9,
                                  "attn_output_gate": false, "use_sparse_attention": 0)")
                  .notes()
                  .empty());
}

}  // namespace
}  // namespace attnjit::test
