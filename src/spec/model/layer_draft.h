#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attnjit/spec.h"

namespace attnjit::detail {

/// One layer while its family's rules work on it. It starts with the shape, causal, and with no position encoding.
struct LayerDraft {
  int index = 0;
  std::optional<int> max_positions{};   ///< The longest context served.
  std::string kind = "full_attention";  ///< As in `layer_types`.
  Spec spec{};
  std::optional<int> latent_dim{};  ///< MLA.
  bool reads_sparse_keys = false;   ///< Whether a rule has looked at the config's keys for sparse attention.
  bool gated = false;               ///< Whether a note tells of a gate on the output.
  std::vector<std::string> notes{};

  bool attends() const {
    return kind == "full_attention" || kind == "sliding_attention" || kind == "chunked_attention";
  }
  /// Whether it is the last of a run of `period` layers.
  bool ends_run_of(int period) const { return (index + 1) % period == 0; }
};

}  // namespace attnjit::detail
