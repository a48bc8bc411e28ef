// A model family: what transformers builds for one `model_type`. families.cpp has the table of them.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "spec/model/config.h"
#include "spec/model/layer_draft.h"

namespace attnjit::detail {

/// One way in which a family's layers differ from a new `LayerDraft`. rules.h lists them.
using Rule = void(const Config&, LayerDraft&);

struct FamilyRule {
  constexpr FamilyRule(Rule* rule = nullptr) : apply(rule) {}

  Rule* apply;
  std::string_view flag{};  ///< If there is one, the rule holds only for a config that sets it.
};

constexpr FamilyRule when(std::string_view flag, FamilyRule rule) {
  rule.flag = flag;
  return rule;
}

struct ModelSizes {
  int hidden_size;
  int num_hidden_layers;
  int num_attention_heads;
  int max_position_embeddings;
};

struct ModelFamily {
  std::string_view model_type;
  ModelSizes default_sizes;
  std::array<FamilyRule, 6> rules;  ///< Applied in order. Those that set the layer's kind come before RoPE.
  std::string_view other_defaults = "{}";

  /// What transformers gives to the keys that a config leaves out.
  Json defaults() const;
  LayerDraft draft_layer(const Config& model, int index, std::optional<int> max_positions) const;
};

/// Null for a `model_type` that is not known.
const ModelFamily* find_family(std::string_view model_type);
std::vector<std::string_view> family_names();

}  // namespace attnjit::detail
