// Questions about a resolved spec that the planner and the runtime must answer alike.
#pragma once

#include "attnjit/spec.h"
#include "spec/hooks.h"

namespace attnjit::detail {

inline int group_size(const Spec& spec) { return spec.heads / *spec.kv_heads; }
inline bool quantised(DType dtype) { return bits(dtype) < 16; }
inline bool has_hooks(const Spec& spec) { return !spec.score_mod.empty() || !spec.mask_mod.empty(); }
inline bool has_alibi(const Spec& spec) { return spec.position_encoding.type == PositionType::alibi; }

inline bool rotates_on_read(const Spec& spec) {
  return spec.position_encoding.type == PositionType::rope && spec.position_encoding.apply == RopeApply::on_read;
}

inline bool rotates_on_write(const Spec& spec) {
  return spec.position_encoding.type == PositionType::rope && spec.position_encoding.apply == RopeApply::on_write;
}

/// Whether `q_positions` would change the result of attention.
inline bool uses_positions(const Spec& spec) {
  const Mask& mask = spec.mask;
  return mask.window || mask.window_right || mask.chunk || has_alibi(spec) || rotates_on_read(spec) || has_hooks(spec);
}

/// How many lists of `select` a query has.
inline int select_lists(const Spec& spec) {
  if (!spec.select || spec.select->per == SelectPer::query) return 1;
  return spec.select->per == SelectPer::head ? spec.heads : *spec.kv_heads;
}

/// The keys that one row of the index cache stands for.
inline int index_row_keys(const Spec& spec) { return spec.indexer->score == IndexScore::max ? 1 : spec.select->unit; }

/// The heads whose rows share a work item. They must have the same keys, and the same list.
inline int item_heads(const Spec& spec) {
  return spec.select && spec.select->per == SelectPer::head ? 1 : group_size(spec);
}

/// Whether the kernels gather the keys of `select` straight from the caller's lists. Small units must share a tile, and
/// a list for each query is too little work to pay for a survey. The other terms here need adjacent keys.
inline bool is_indexed(const Spec& spec) {
  return spec.select && (spec.select->unit < 32 || spec.select->queries == 1) && !spec.bias && !has_alibi(spec) &&
         !rotates_on_read(spec) && spec.mask.custom == CustomMask::none;
}

/// Whether decode requests whose page tables start alike may take those keys together. Each of their queries must see
/// all of them, and score them alike wherever it stands.
inline bool shares_keys(const Spec& spec) {
  return spec.page_size > 0 && !uses_positions(spec) && !spec.mask.range && spec.mask.custom == CustomMask::none &&
         !spec.select && !spec.bias && !spec.batch_invariant && group_size(spec) <= 32;
}

/// Whether a survey runs `mask_mod`, which it can only before the scores are known.
inline bool surveys_mask_mod(const Spec& spec) {
  return !spec.mask_mod.empty() && !hook_uses(spec.mask_mod, "score") && !is_indexed(spec);
}

/// Whether a survey lists each item's steps. The bits of a tail cover too few tiles for it to pay.
inline bool is_surveyed(const Spec& spec) {
  return (spec.select && !is_indexed(spec)) || spec.mask.custom == CustomMask::full || surveys_mask_mod(spec);
}

}  // namespace attnjit::detail
