// How wgmma finds an operand in shared memory.
#pragma once
#include "attention/swizzle.cuh"

// Describes a swizzled tile to wgmma. Groups of 8 rows lie 1024 bytes apart, and panels `panel_bytes`.
struct Descriptor {
  u32 low;

  DEVICE explicit Descriptor(u32 address, u32 panel_bytes = 16) : low(panel_bytes / 16 << 16 | address / 16 % 0x4000) {}

  DEVICE Descriptor from_row(int row) const {
    Descriptor later = *this;
    later.low += row * (PANEL_WIDTH / 16);
    return later;
  }

  // The tile from `offset` bytes on.
  DEVICE u64 at(u32 offset) const {
    constexpr u64 SWIZZLE_128 = u64{1} << 62;
    return SWIZZLE_128 | u64{8 * PANEL_WIDTH / 16} << 32 | (low + offset / 16);
  }
};

// Where the i-th 32 bytes of a tile's rows start.
template <int TILE_ROWS> DEVICE constexpr u32 slice_offset(int i) {
  return i / 4 * Tile<TILE_ROWS>::PANEL_BYTES + i % 4 * 32;
}
