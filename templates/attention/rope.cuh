// RoPE on read: a team rotates its rows of Q or K where they lie in shared memory.
#pragma once
#include "attention/angles.cuh"
#include "attention/tile.cuh"

// A thread turns this many pairs at once, from two aligned vectors.
constexpr int ROPE_WIDTH = gcd(gcd(8, ROPE_PAIRS), ROPE_OFFSET);
using RopeVector = Vector<OperandType, ROPE_WIDTH>;

DEVICE void store_rounded(u32 to, const float* values) {
  if constexpr (ROPE_WIDTH == 1) {
    store_shared(to, static_cast<u16>(pack<OperandType>(values[0], 0)));
  } else {
    Vector<u32, ceil_div(ROPE_WIDTH, 2)> pairs;
    UNROLL for (int i = 0; i < ROPE_WIDTH / 2; ++i) pairs.at[i] = pack<OperandType>(values[2 * i], values[2 * i + 1]);
    store_shared(to, pairs);
  }
}

// With REPEATS, adjacent rows often have one position, and then share their angles.
template <bool REPEATS = false, int TILE_ROWS, class PositionOfRow>
DEVICE void rotate_rows(Tile<TILE_ROWS> tile, PositionOfRow position_of) {
  constexpr int TEAM_ROWS = TILE_ROWS / TEAMS;
  __syncwarp();
  ROLLED for (int pair = team_member() * ROPE_WIDTH; pair < ROPE_PAIRS; pair += 8 * ROPE_WIDTH) {
    const int first = ROPE_OFFSET + (ROPE_INTERLEAVED ? 2 * pair : pair);
    const int second = first + (ROPE_INTERLEAVED ? ROPE_WIDTH : ROPE_PAIRS);
    u64 turns[ROPE_WIDTH];
    UNROLL for (int i = 0; i < ROPE_WIDTH; ++i) turns[i] = ROPE_TURNS[pair + i];
    Rotation rotations[ROPE_WIDTH];
    int last_position = 0;

    ROLLED for (int row = team() * TEAM_ROWS; row < (team() + 1) * TEAM_ROWS; ++row) {
      const u32 at[2] = {tile.at(row, 2 * first), tile.at(row, 2 * second)};
      const RopeVector stored[2] = {load_shared<RopeVector>(at[0]), load_shared<RopeVector>(at[1])};
      const int row_position = position_of(row);
      if (!REPEATS || row % TEAM_ROWS == 0 || row_position != last_position) {
        UNROLL for (int i = 0; i < ROPE_WIDTH; ++i) rotations[i] =
            rotation_at(row_position, REPEATS ? ROPE_TURNS[afresh(pair) + i] : turns[i]);
      }
      last_position = row_position;
      float x[2 * ROPE_WIDTH];
      UNROLL for (int i = 0; i < 2 * ROPE_WIDTH; ++i) x[i] = to_float(stored[i / ROPE_WIDTH].at[i % ROPE_WIDTH]);
      UNROLL for (int i = 0; i < ROPE_WIDTH; ++i) {
        rotations[i].apply(x[ROPE_INTERLEAVED ? 2 * i : i], x[ROPE_INTERLEAVED ? 2 * i + 1 : ROPE_WIDTH + i]);
      }
      store_rounded(at[0], x);
      store_rounded(at[1], x + ROPE_WIDTH);
    }
  }
}
