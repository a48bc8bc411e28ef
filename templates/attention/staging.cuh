// A quantised tile lands in a staging slot, and the team that fetched each row widens it into the operand tile.
#pragma once
#include "attention/paging.cuh"
#include FORMAT

// A team's part of a slot: its rows of codes, their tails, and their block scales. TEAM_SLOT_BYTES spreads teams over
// the banks.
template <int CHANNELS> struct StagedRows {
  static constexpr int CODE_BYTES = Format::code_bytes(CHANNELS);
  static constexpr int SCALE_BYTES = Format::scale_bytes(CHANNELS);
  static constexpr int TAIL_BYTES = CHANNELS == HEAD_DIM ? 2 * TAIL : 0;
  static constexpr int TAILS_START = round_up(TEAM_KEYS * CODE_BYTES, 16);
  static constexpr int SCALES_START = TAILS_START + TEAM_KEYS * TAIL_BYTES;
  static_assert(SCALES_START + TEAM_KEYS * SCALE_BYTES <= TEAM_SLOT_BYTES);
  u32 base;

  DEVICE explicit StagedRows(u32 slot) : base(slot + team() * TEAM_SLOT_BYTES) {}
  DEVICE SharedRow row(int key) const {
    return {base + key * CODE_BYTES, base + SCALES_START + key * SCALE_BYTES, base + TAILS_START + key * TAIL_BYTES};
  }

  DEVICE void fetch(const TileSource& source, const CacheView& codes, const CacheView& scales) const {
    gather<CODE_BYTES>(source, codes, [&](int key, int byte) { return row(key).codes + byte; });
    if constexpr (Format::BLOCK_SCALED) {
      gather<SCALE_BYTES>(source, scales, [&](int key, int byte) { return row(key).scales + byte; });
    }
  }

  // A thread takes a piece of each row at a time. It reads before it writes, so that the reads overlap.
  template <class To> DEVICE void widen_into(KeyTile tile) const {
    constexpr int PIECES = CHANNELS / PIECE;
    UNROLL for (int first = 0; first < round_up(PIECES, 2); first += 8) {
      const int piece = first + team_member();
      if (piece >= round_up(PIECES, 2)) continue;
      Format::Stored stored[TEAM_KEYS];
      UNROLL for (int key = 0; key < TEAM_KEYS; ++key) {
        stored[key] = piece < PIECES ? Format::read(row(key), piece) : Format::Stored{};
      }
      UNROLL for (int key = 0; key < TEAM_KEYS; ++key) {
        store_shared(tile.at(team() * TEAM_KEYS + key, 16 * piece), Format::widen<To>(stored[key]));
      }
    }
  }
};

DEVICE void gather_staged(const AttentionParams& p, const TileSource& source, bool is_keys, u32 slot) {
  if (is_keys) {
    const StagedRows<HEAD_DIM> rows(slot);
    rows.fetch(source, p.k, p.k_block_scales);
    if constexpr (TAIL > 0)
      gather<2 * TAIL>(source, p.k_tail, [&](int key, int byte) { return rows.row(key).tail + byte; });
  } else {
    StagedRows<V_DIM>(slot).fetch(source, p.v, p.v_block_scales);
  }
}

// Call it once this thread's copies to the slot have landed. The slot is free afterwards.
DEVICE void widen_staged(u32 slot, bool is_keys, KeyTile tile) {
  __syncwarp();
  if (is_keys) {
    StagedRows<HEAD_DIM>(slot).widen_into<OperandType>(tile);
  } else {
    StagedRows<V_DIM>(slot).widen_into<ValueType>(tile);
  }
  __syncwarp();
}
