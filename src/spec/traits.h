// Questions about a resolved spec that the planner and the runtime must answer alike.
#pragma once

#include "attnjit/spec.h"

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
  return spec.mask.window || spec.mask.chunk || has_alibi(spec) || rotates_on_read(spec) || has_hooks(spec);
}

}  // namespace attnjit::detail
