#include "spec/model/unknown_keys.h"

#include <algorithm>

#include "support/fail.h"
#include "support/formatted.h"
#include "support/text.h"

namespace attnjit::detail {
namespace {

/// Those that the rules for sparse layers read, and those that describe only the indexer.
constexpr std::string_view known_sparse_keys[] = {
    "dsa_config",
    "index_block_size",
    "index_head_dim",
    "index_local_blocks",
    "index_n_heads",
    "index_share_for_mtp_iteration",
    "index_skip_topk_offset",
    "index_topk",
    "index_topk_blocks",
    "index_topk_freq",
    "index_topk_pattern",
    "indexer_budget",
    "indexer_compress_ratio",
    "indexer_head_dim",
    "indexer_kv_heads",
    "indexer_n_heads",
    "indexer_rope_interleave",
    "indexer_types",
    "layer_types",
    "sparse_attention_config",
    "compress_ratios",
};

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// Experts are sparse and gated too, so those words alone say nothing.
bool names_sparse_attention(const std::string& name) {
  return has_any("^" + name, {"^index_", "^indexe", "^dsa_", "^nsa_", "^moba_", "^compress_ratios"}) ||
         (has_any(name, {"sparse"}) && has_any(name, {"attn", "attention", "block", "config"}));
}

bool names_gate(const std::string& name) {
  return name == "gating" ||
         (has_any(name, {"gate", "gating"}) && has_any(name, {"attn", "attention", "mla", "output"}));
}

bool is_on(const Json& value) {
  if (value.is_number()) return value.as<double>() != 0;
  return value.is_bool() ? value.as<bool>() : !value.empty();
}

bool tells_of_sparse_attention(const std::string& key, const Json& value) {
  if (key != "layer_types") return names_sparse_attention(key);
  return value.is_array() && std::ranges::any_of(value.items(), [](const Json& kind) {
           return kind.is_string() && names_sparse_attention(kind.as<std::string>());
         });
}

}  // namespace

std::vector<std::string> review_unknown_keys(const Config& config, std::span<const LayerDraft> layers) {
  const bool sparse = std::ranges::any_of(layers, &LayerDraft::reads_sparse_keys);
  const bool gated = std::ranges::any_of(layers, &LayerDraft::gated);
  std::vector<std::string> notes;
  for (const std::string& key : config.file().keys()) {
    const Json value = config.file()[key];
    if (!is_on(value)) continue;
    if (tells_of_sparse_attention(key, value)) {
      if (!sparse) {
        fail(ErrorCode::unsupported,
             "{} tells of sparse attention, which attnjit does not know for this model_type; write a spec with select "
             "for it",
             quote(value.path()));
      }
      if (std::ranges::count(known_sparse_keys, key) > 0) continue;
      notes.push_back(
          formatted("attnjit does not know {}; check the specs' select against the model's code", quote(key)));
    } else if (!gated && names_gate(key)) {
      notes.push_back(
          formatted("attnjit does not know {}; if the model gates attention's output, do that afterwards", quote(key)));
    }
  }
  return notes;
}

}  // namespace attnjit::detail
