// Layers that see only the keys that an indexer picks.
#include <algorithm>

#include "spec/model/rope_import.h"
#include "spec/model/rules.h"
#include "support/formatted.h"

namespace attnjit::detail::rules {
namespace {

bool is_indexed(std::string_view kind) {
  return kind == "indexed_attention" || kind == "deepseek_sparse_attention" || kind == "qwen_sparse_attention" ||
         kind == "minimax_m3_sparse";
}

void add_select(LayerDraft& layer, const Select& select) {
  layer.kind = "full_attention";
  layer.spec.select = select;
  layer.notes.emplace_back("an indexer picks the keys of each layer that has select; pass its lists as selected");
}

bool reuses_lists(const Config& config, const LayerDraft& layer) {
  const Json types = config["indexer_types"] ? config["indexer_types"] : config["index_topk_pattern"];
  if (types.is_string()) return types.as<std::string>().find('S', layer.index) == static_cast<std::size_t>(layer.index);
  if (types) return types.at(layer.index).as<std::string>() == "shared";
  const std::int64_t past_offset = std::int64_t{layer.index} + 1 - config["index_skip_topk_offset"].value_or(2);
  return past_offset > 0 && past_offset % std::max(config["index_topk_freq"].value_or(1), 1) != 0;
}

/// The tokens in an entry of the layer's second cache, or 0 if it has none.
int compression_of(const Config& config, const LayerDraft& layer) {
  const Json types = config["layer_types"], ratios = config["compress_ratios"];
  if (!types && ratios) return ratios.at(layer.index).as<int>();
  if (!types) return layer.index > 2 && layer.index % 2 == 1 ? 4 : 128;
  const Json type = types.at(layer.index);
  const std::string kind = type.as<std::string>();
  if (kind == "compressed_sparse_attention") return config["compress_rates"][kind].value_or(4);
  if (kind == "heavily_compressed_attention") return config["compress_rates"][kind].value_or(128);
  if (kind != "sliding_attention")
    type.must_be("sliding_attention, compressed_sparse_attention or heavily_compressed_attention");
  return 0;
}

/// On the last channels. Only the layers with a second cache are scaled, and their magnitude stays.
void add_trailing_rope(const Config& config, LayerDraft& layer, bool compressed) {
  const int head_dim = layer.spec.head_dim;
  const Json part = config["partial_rotary_factor"];
  const int dim = part ? part_of_head(part, head_dim) : config.count("qk_rope_head_dim");
  const std::string_view group = compressed ? "compress" : "main";
  const double theta = config[compressed ? "compress_rope_theta" : "rope_theta"].value_or(10000.0);
  add_rope(config, layer, RopePairing::interleaved,
           {.flat_object_applies = compressed,
            .dim = dim,
            .theta = config["rope_parameters"][group]["rope_theta"].value_or(theta),
            .group = group});
  PositionEncoding& rope = layer.spec.position_encoding;
  rope.offset = head_dim - dim;
  if (rope.scaling) rope.scaling->attention_factor = rope.scaling->attention_factor.value_or(1);
}

}  // namespace

void selects_keys(const Config& config, LayerDraft& layer) {
  if (!config["index_topk"]) return;
  layer.reads_sparse_keys = true;
  const Json types = config["layer_types"];
  if (!types.empty()) layer.kind = types.at(layer.index).as<std::string>();
  if (!is_indexed(layer.kind) && layer.kind != "full_attention") return;
  add_select(layer, {.count = config.count("index_topk")});
  if (reuses_lists(config, layer))
    layer.notes.emplace_back(
        "some layers have no indexer, and use the lists of the last layer that has one; see indexer_types");
}

void selects_keys_in_dsa_layers(const Config& config, LayerDraft& layer) {
  const Json dsa = config["dsa_config"];
  if (!dsa) return;
  layer.reads_sparse_keys = true;
  const Json counted_from_one = dsa["dsa_layers"] ? dsa["dsa_layers"] : dsa["layers"];
  const bool listed = !counted_from_one || std::ranges::count(counted_from_one.list<int>(), layer.index + 1) > 0;
  if (layer.attends() && listed) add_select(layer, {.count = dsa["index_topk"].value_or(2048)});
}

void selects_blocks(const Config& config, LayerDraft& layer) {
  layer.reads_sparse_keys = true;
  const Json older = config["sparse_attention_config"];
  if (const Json marks = older["sparse_attention_freq"]; marks && marks.at(layer.index).as<int>() != 0)
    layer.kind = "indexed_attention";
  if (config["layer_types"]) listed_layer_types(config, layer);
  if (!is_indexed(layer.kind)) return;
  const Json lists = older["sparse_num_index_heads"] ? older["sparse_num_index_heads"] : config["index_n_heads"];
  if (lists.as<int>() != layer.spec.kv_heads) lists.must_be("the number of KV heads");
  add_select(layer, {.count = older["sparse_topk_blocks"].value_or(config.count("index_topk_blocks")),
                     .unit = older["sparse_block_size"].value_or(config.count("index_block_size")),
                     .per = SelectPer::kv_head});
}

void selects_units(const Config& config, LayerDraft& layer) {
  layer.reads_sparse_keys = true;
  if (!is_indexed(layer.kind) && layer.kind != "full_attention") return;
  const int unit = config.count("indexer_compress_ratio");
  add_select(layer, {.count = config.count("indexer_budget") / unit + 1, .unit = unit});
}

void window_and_compressed_cache(const Config& config, LayerDraft& layer) {
  layer.reads_sparse_keys = true;
  layer.spec.kv_heads = 1;
  layer.spec.shared_kv = true;
  layer.spec.mask.window = config.count("sliding_window");
  const int compression = compression_of(config, layer);
  add_trailing_rope(config, layer, compression != 0);
  layer.notes.emplace_back("the model rotates V with K; turn attention's output back by the query's position");
  if (compression == 0) return;
  layer.notes.push_back(
      formatted("the specs cover the window, and some layers also see a second cache with an entry for each {} tokens; "
                "attend to that apart, and merge the results",
                compression));
}

}  // namespace attnjit::detail::rules
