// A config's RoPE settings, in each spelling that transformers reads.
#pragma once

#include <optional>
#include <string_view>

#include "spec/model/config.h"
#include "spec/model/layer_draft.h"

namespace attnjit::detail {

/// Where a layer's RoPE settings come from, beside the `rope_parameters` or `rope_scaling` object.
struct RopeSource {
  std::string_view theta_key = "rope_theta";
  bool flat_object_applies = true;  ///< Whether an object that is not split by layer type is meant for this layer.
  std::optional<int> dim{};         ///< Default: `head_dim`, or the family's fraction of it.
  std::optional<double> theta{};    ///< Overrides what the object and `theta_key` say.
  std::string_view group{};         ///< The layer's key in an object that is split, if that is not its kind.
};

/// The object that holds this layer's RoPE settings, in the older or the newer spelling. It may be absent.
Json rope_object(const Config& config, const LayerDraft& layer, const RopeSource& source = {});

/// Gives the layer RoPE on write.
void add_rope(const Config& config, LayerDraft& layer, RopePairing pairing = RopePairing::half,
              const RopeSource& source = {});

/// The channels that a `partial_rotary_factor` stands for.
int part_of_head(const Json& fraction, int head_dim);

/// For the model families in which some layers have no positions.
bool has_rope(const Config& config, const LayerDraft& layer);

}  // namespace attnjit::detail
