// The layout of an operand in shared memory.
#pragma once
#include "ptx/memory.cuh"

constexpr int PANEL_WIDTH = 128;  // bytes

// A tile is cut into panels that are 128 bytes wide and lie one after the other. Within a row, the 16-byte chunks are
// swizzled by the row's low bits. TMA writes this layout, wgmma reads it, and ldmatrix meets no bank conflict in it.
template <int TILE_ROWS> struct Tile {
  static constexpr int PANEL_BYTES = TILE_ROWS * PANEL_WIDTH;
  u32 base;

  DEVICE u32 at(u32 row, u32 byte) const {
    return base + byte / PANEL_WIDTH * PANEL_BYTES + row * PANEL_WIDTH + (byte % PANEL_WIDTH ^ row % 8 * 16);
  }
};
