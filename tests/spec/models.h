#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "attnjit/model.h"

namespace attnjit::test {

inline Model model(const std::string& type, const std::string& members = "", const Deployment& deployment = {}) {
  return Model::from_json(R"({"model_type": ")" + type + '"' + (members.empty() ? "" : ", ") + members + "}",
                          deployment);
}

/// One letter for each of the first layers: w has a window, c chunks, f neither, and - no attention. A capital has
/// RoPE.
inline std::string pattern(const Model& imported, int layers = 8) {
  std::string letters;
  for (int i = 0; i < layers; ++i) {
    if (!imported.has_attention(i)) {
      letters += '-';
      continue;
    }
    const Spec spec = imported.layer(i);
    letters += (spec.position_encoding.type == PositionType::rope ? "WCF" : "wcf")[spec.mask.window  ? 0
                                                                                   : spec.mask.chunk ? 1
                                                                                                     : 2];
  }
  return letters;
}

inline bool has_note(const Model& imported, std::string_view part) {
  return std::ranges::any_of(imported.notes(),
                             [&](const std::string& note) { return note.find(part) != std::string::npos; });
}

/// Heads, KV heads, head dim, V's head dim, and the rotated channels.
inline std::vector<int> shape_of(const Spec& spec) {
  return {spec.heads, *spec.kv_heads, spec.head_dim, *spec.v_head_dim, spec.position_encoding.dim.value_or(0)};
}

}  // namespace attnjit::test
