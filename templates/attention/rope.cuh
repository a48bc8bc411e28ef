// RoPE on read: a team rotates its rows of Q or K where they lie in shared memory.
#pragma once
#include "attention/angles.cuh"
#include "attention/tile.cuh"

template <int WIDTH> DEVICE void store_rounded(u32 to, const float* values) {
  if constexpr (WIDTH == 1) {
    store_shared(to, static_cast<u16>(pack<OperandType>(values[0], 0)));
  } else {
    Vector<u32, ceil_div(WIDTH, 2)> pairs;
    UNROLL for (int i = 0; i < WIDTH / 2; ++i) pairs.at[i] = pack<OperandType>(values[2 * i], values[2 * i + 1]);
    store_shared(to, pairs);
  }
}

// A thread turns WIDTH pairs at once, from two aligned vectors. With REPEATS, adjacent rows often have one position,
// and then share their angles.
template <bool REPEATS = false, int TILE_ROWS, class PositionOfRow>
DEVICE void rotate_rows(Tile<TILE_ROWS> tile, PositionOfRow position_of) {
  constexpr int TEAM_ROWS = TILE_ROWS / TEAMS, WIDTH = gcd(gcd(8, ROPE_PAIRS), ROPE_OFFSET);
  using Channels = Vector<OperandType, WIDTH>;
  __syncwarp();
  ROLLED for (int pair = afresh(threadIdx.x) % 8 * WIDTH; pair < ROPE_PAIRS; pair += 8 * WIDTH) {
    const int first = ROPE_OFFSET + (ROPE_INTERLEAVED ? 2 * pair : pair);
    const int second = first + (ROPE_INTERLEAVED ? WIDTH : ROPE_PAIRS);
    u64 turns[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; ++i) turns[i] = ROPE_TURNS[pair + i];
    Rotation rotations[WIDTH];
    int last_position = 0;

    ROLLED for (int n = 0; n < TEAM_ROWS; ++n) {
      const int row = afresh(threadIdx.x) / 8 * TEAM_ROWS + n;
      const u32 at[2] = {tile.at(row, 2 * first), tile.at(row, 2 * second)};
      const Channels stored[2] = {load_shared<Channels>(at[0]), load_shared<Channels>(at[1])};
      const int row_position = position_of(row);
      if (!REPEATS || n == 0 || row_position != last_position) {
        UNROLL for (int i = 0; i < WIDTH; ++i) {
          rotations[i] = rotation_at(row_position, REPEATS ? ROPE_TURNS[afresh(pair) + i] : turns[i]);
        }
      }
      last_position = row_position;
      float x[2 * WIDTH];
      UNROLL for (int i = 0; i < 2 * WIDTH; ++i) x[i] = to_float(stored[i / WIDTH].at[i % WIDTH]);
      UNROLL for (int i = 0; i < WIDTH; ++i) {
        rotations[i].apply(x[ROPE_INTERLEAVED ? 2 * i : i], x[ROPE_INTERLEAVED ? 2 * i + 1 : WIDTH + i]);
      }
      store_rounded<WIDTH>(at[0], x);
      store_rounded<WIDTH>(at[1], x + WIDTH);
    }
  }
}
