// Operand tiles in shared memory.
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

using QueryTile = Tile<ROWS>;
using KeyTile = Tile<KEYS>;  // of K or V

// A product takes 32 bytes of each row of Q and K at a time. What pads a row to that is zero.
constexpr int QK_ROW_BYTES = HEAD_DIM * OperandType::BITS / 8;
constexpr int QK_SLICES = ceil_div(QK_ROW_BYTES, 32);

// Loading threads work in teams of 8 that share some adjacent rows, so a tile's rows are prepared within a warp.
constexpr int TEAMS = LOADERS / 8;
DEVICE int team() { return threadIdx.x / 8; }
DEVICE int team_member() { return threadIdx.x % 8; }
