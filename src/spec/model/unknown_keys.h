// Keys that tell of sparse attention or a gate, where the family's rules do not know them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "spec/model/config.h"
#include "spec/model/layer_draft.h"

namespace attnjit::detail {

/// Refuses a dense family's config that has a key for sparse attention. Returns a note for each other such key.
std::vector<std::string> review_unknown_keys(const Config& config, std::span<const LayerDraft> layers);

}  // namespace attnjit::detail
