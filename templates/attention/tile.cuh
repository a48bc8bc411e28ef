// The tiles of attention, and the threads that load them.
#pragma once
#include "attention/swizzle.cuh"

using QueryTile = Tile<ROWS>;
using KeyTile = Tile<KEYS>;          // of K or V
using TransposedTile = Tile<V_DIM>;  // of FP8 values, with a row for each channel

// A product takes 32 bytes of each row of Q and K at a time. What pads a row to that is zero.
constexpr int QK_ROW_BYTES = HEAD_DIM * OperandType::BITS / 8;
constexpr int QK_SLICES = ceil_div(QK_ROW_BYTES, 32);

// Loading threads work in teams of 8 that share some adjacent rows, so a tile's rows are prepared within a warp.
constexpr int TEAMS = LOADERS / 8;
DEVICE int team() { return threadIdx.x / 8; }
DEVICE int team_member() { return threadIdx.x % 8; }
