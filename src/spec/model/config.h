// A model's config.json as transformers sees it: the file's keys over the defaults of its family.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attnjit/spec.h"
#include "spec/json.h"

namespace attnjit::detail {

class Config {
 public:
  Config(Json file, Json defaults) : file_(std::move(file)), defaults_(std::move(defaults)) {}

  /// The file's value, under this name or an older one, even if it is null. Else the family's.
  Json operator[](std::string_view key) const;
  const Json& defaults() const { return defaults_; }

  /// A size, which must be there and be positive.
  int count(std::string_view key) const;
  bool flag(std::string_view key) const { return (*this)[key].value_or(false); }

 private:
  Json file_;
  Json defaults_;
};

/// One layer while its family's rule works on it. It starts with the shape, causal, and with no position encoding.
struct LayerDraft {
  int index = 0;
  std::string kind = "full_attention";  ///< As in `layer_types`.
  Spec spec{};
  std::optional<int> latent_dim{};  ///< MLA.
  std::vector<std::string> notes{};

  bool attends() const {
    return kind == "full_attention" || kind == "sliding_attention" || kind == "chunked_attention";
  }
};

struct Family {
  std::string_view model_type;
  void (*rule)(const Config&, LayerDraft&);
  /// hidden_size, num_hidden_layers, num_attention_heads and max_position_embeddings.
  std::array<int, 4> sizes;
  std::string_view other_defaults;  ///< JSON members.
};

/// Null for a `model_type` that is not known.
const Family* find_family(std::string_view model_type);
std::vector<std::string_view> family_names();

/// Where a layer's RoPE settings come from, beside the `rope_parameters` or `rope_scaling` object.
struct RopeSource {
  std::string_view theta_key = "rope_theta";
  bool flat_object_applies = true;  ///< Whether an object that is not split by layer type is meant for this layer.
  std::optional<int> dim{};         ///< Default: `head_dim`, or the family's fraction of it.
};

/// The object that holds this layer's RoPE settings, in the older or the newer spelling. It may be absent.
Json rope_object(const Config& config, const LayerDraft& layer, const RopeSource& source = {});

/// Gives the layer RoPE on write.
void add_rope(const Config& config, LayerDraft& layer, RopePairing pairing = RopePairing::half,
              const RopeSource& source = {});

}  // namespace attnjit::detail
