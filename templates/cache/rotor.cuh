// RoPE on write. A lane works out the angles of its run once, and uses them for every head that it holds.
#pragma once
#include "attention/angles.cuh"
#include "cache/part.cuh"

// A position that the caller's table lacks gives NaN, which cannot pass for a result.
DEVICE Rotation rotation_of(const NewTokens& tokens, const Token& token, int pair) {
  const int position = !MROPE || pair < MROPE_SECOND ? token.position[0]
                       : pair < MROPE_THIRD          ? token.position[1]
                                                     : token.position[2];
  if constexpr (ANGLE_TABLE) {
    if (static_cast<u32>(position) >= static_cast<u32>(tokens.rope_positions)) return {NOT_A_NUMBER, NOT_A_NUMBER};
    return {load(address<float>(tokens.rope_table, position, pair, 0)),
            load(address<float>(tokens.rope_table, position, pair, 1))};
  } else {
    return rotation_at(position, ROPE_TURNS[pair]);
  }
}

template <class P>
struct Rotor<P, true> {
  static constexpr int RUN = P::RUN;
  static constexpr int OFFSET = ROPE_OFFSET - P::FIRST_CHANNEL;
  static constexpr int APART = ROPE_INTERLEAVED ? 1 : ROPE_PAIRS;  // from a pair's first channel to its second
  // Whether all channels of a run are on the same side of each boundary, which saves testing each.
  static constexpr bool ALIGNED = OFFSET % RUN == 0 && (ROPE_INTERLEAVED ? 2 * ROPE_PAIRS : ROPE_PAIRS) % RUN == 0;

  Rotation rotations[RUN];  // The sine is negated for the first channel of a pair.

  // Channel `j` of the run, counted from the first rotated one.
  static DEVICE int index(int j) { return P::channel() + j - OFFSET; }
  static DEVICE bool rotated(int j) {
    return 2 * ROPE_PAIRS == P::LANES * RUN || static_cast<u32>(index(ALIGNED ? 0 : j)) < 2 * ROPE_PAIRS;
  }
  static DEVICE bool first_of_pair(int j) {
    return ROPE_INTERLEAVED ? (j + OFFSET) % 2 == 0 : index(ALIGNED ? 0 : j) < ROPE_PAIRS;
  }
  static DEVICE int pair(int j) {
    if (ROPE_INTERLEAVED) return P::channel() / 2 + ((j - OFFSET) >> 1);
    return index(j) - (first_of_pair(j) ? 0 : ROPE_PAIRS);
  }

  // The value of the channel that is `distance` after channel `j`, from whichever lane holds it.
  static DEVICE float neighbour(const float* x, int j, int distance) {
    const int within = ((j + distance) % RUN + RUN) % RUN;
    const int lanes = (j + distance - within) / RUN;
    return lanes == 0 ? x[within] : __shfl_sync(ALL_LANES, x[within], (threadIdx.x + lanes) % 32);
  }

  static DEVICE float partner(const float* x, int j) {
    if constexpr (ROPE_INTERLEAVED) {
      return neighbour(x, j, first_of_pair(j) ? 1 : -1);
    } else if constexpr (APART % RUN == 0) {
      return __shfl_sync(ALL_LANES, x[j], (threadIdx.x + (first_of_pair(j) ? APART : -APART) / RUN) % 32);
    } else {
      const float after = neighbour(x, j, APART);
      const float before = neighbour(x, j, -APART);
      return first_of_pair(j) ? after : before;
    }
  }

  DEVICE Rotor(const NewTokens& tokens, const Token& token) {
    UNROLL for (int j = 0; j < RUN; ++j) {
      rotations[j] = rotation_of(tokens, token, rotated(j) ? pair(j) : 0);
      if (first_of_pair(j)) rotations[j].sine = -rotations[j].sine;
    }
  }

  DEVICE void apply(float* x) const {
    float turned[RUN];
    UNROLL for (int j = 0; j < RUN; ++j) turned[j] = fmaf(x[j], rotations[j].cosine, partner(x, j) * rotations[j].sine);
    UNROLL for (int j = 0; j < RUN; ++j) x[j] = rotated(j) ? turned[j] : x[j];
  }
};
