// The two halves of loading a tile with cp.async: start its copies, and once they have landed make it an operand.
#pragma once
#include "attention/paging.cuh"
#include "attention/rope.cuh"     // if ROPE
#include "attention/staging.cuh"  // if WIDENED

// `landing` is a staging slot for a quantised cache, and otherwise the operand tile itself.
template <class Source>
DEVICE void fetch_tile(const AttentionParams& p, const Source& source, bool is_keys, u32 landing) {
  if constexpr (WIDENED) {
    gather_staged(p, source, is_keys, landing);
  } else {
    gather_operand(p, source, is_keys, KeyTile{landing});
  }
}

template <int TILE_ROWS>
DEVICE void prepare_tile(Tile<TILE_ROWS> operand, [[maybe_unused]] u32 landing, bool is_keys, int tile) {
  if constexpr (WIDENED) widen_staged(landing, is_keys, operand);
  if constexpr (ROPE) {
    if (is_keys) rotate_rows(operand, [&](int row) { return tile * KEYS + row; });
  }
}
