// A TMA box may bring dead keys with NaN in V, which a weight of 0 would not cancel.
#pragma once
#include "attention/tile.cuh"
#include "ptx/barrier.cuh"
#include FORMAT

// Clears the dead ones among a tile's rows from `first` to `end - 1`. CREW adjacent teams share the work.
template <int CREW, class IsLive> DEVICE void clear_dead_rows(KeyTile values, int first, int end, IsLive is_live) {
  ROLLED for (int index = first + team() % CREW; index < end; index += CREW) {
    if (is_live(index)) continue;
    UNROLL for (int byte = 0; byte < Format::code_bytes(V_DIM); byte += PANEL_WIDTH) {
      store_shared(values.at(index, byte + 16 * team_member()), Vector<u32, 4>{});
    }
  }
  fence_async_proxy();
}
