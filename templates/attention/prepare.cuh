// The two halves of loading a tile with cp.async: start its copies, and once they have landed make it an operand.
#pragma once
#include "attention/paging.cuh"
#include "attention/rope.cuh"
#include "attention/staging.cuh"

// `landing` is a staging slot for a quantised cache, and otherwise the operand tile itself.
DEVICE void fetch_tile(const AttentionParams& p, const TileSource& source, bool is_keys, u32 landing) {
  if constexpr (WIDENED) {
    gather_staged(p, source, is_keys, landing);
  } else {
    gather_operand(p, source, is_keys, KeyTile{landing});
  }
}

DEVICE void prepare_tile(KeyTile operand, u32 landing, bool is_keys, int first_key) {
  if constexpr (WIDENED) widen_staged(landing, is_keys, operand);
  if (ROPE && is_keys) rotate_rows(operand, [&](int index) { return first_key + index; });
}
