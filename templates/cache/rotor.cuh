// RoPE on write. A lane works out the angles of its run once, and uses them for every head that it holds.
#pragma once
#include "attention/angles.cuh"
#include "cache/part.cuh"

template <class T> DEVICE float table_entry(const View& table, int position, int pair, int side) {
  const T entry = load(address<T>(table, position, pair, side));
  if constexpr (SAME<T, float>) {
    return entry;
  } else {
    return to_float(entry);
  }
}

// A position that the caller's table of Ts lacks gives NaN, which cannot pass for a result.
template <class T> DEVICE Rotation rotation_of(const NewTokens& tokens, const Token& token, int pair) {
  const int position = !MROPE || pair < MROPE_SECOND ? token.position[0]
                       : pair < MROPE_THIRD          ? token.position[1]
                                                     : token.position[2];
  if constexpr (ANGLE_TABLE) {
    if (static_cast<u32>(position) >= static_cast<u32>(tokens.rope_positions)) return {NOT_A_NUMBER, NOT_A_NUMBER};
    return {table_entry<T>(tokens.rope_table, position, pair, 0), table_entry<T>(tokens.rope_table, position, pair, 1)};
  } else {
    return rotation_at(position, ROPE_TURNS[pair]);
  }
}

template <class P> class Rotor {
 public:
  DEVICE Rotor(const NewTokens& tokens, const Token& token) {
    if constexpr (ROTATE && P::TAKES_ROPE) {
      if (ANGLE_TABLE && tokens.rope_type == TableType::bf16) {
        find_rotations<BF16>(tokens, token);
      } else if (ANGLE_TABLE && tokens.rope_type == TableType::f16) {
        find_rotations<F16>(tokens, token);
      } else {
        find_rotations<float>(tokens, token);
      }
    }
  }

  DEVICE void rotate(float* x) const {
    float turned[RUN];
    UNROLL for (int j = 0; j < RUN; ++j) turned[j] = fmaf(x[j], rotations[j].cosine, partner(x, j) * rotations[j].sine);
    UNROLL for (int j = 0; j < RUN; ++j) x[j] = is_rotated(j) ? turned[j] : x[j];
  }

 private:
  static constexpr int RUN = P::RUN;
  static constexpr int OFFSET = ROPE_OFFSET - P::FIRST_CHANNEL;
  static constexpr int APART = ROPE_INTERLEAVED ? 1 : ROPE_PAIRS;  // from a pair's first channel to its second
  // Whether all channels of a run are on the same side of each boundary, which saves testing each.
  static constexpr bool ALIGNED = OFFSET % RUN == 0 && (ROPE_INTERLEAVED ? 2 * ROPE_PAIRS : ROPE_PAIRS) % RUN == 0;

  template <class T> DEVICE void find_rotations(const NewTokens& tokens, const Token& token) {
    UNROLL for (int j = 0; j < RUN; ++j) {
      rotations[j] = rotation_of<T>(tokens, token, is_rotated(j) ? pair_of(j) : 0);
      if (leads_pair(j)) rotations[j].sine = -rotations[j].sine;
    }
  }

  // Channel `j` of the run, counted from the first rotated one.
  DEVICE static int from_first(int j) { return P::channel() + j - OFFSET; }
  DEVICE static bool is_rotated(int j) {
    return 2 * ROPE_PAIRS == P::LANES * RUN || static_cast<u32>(from_first(ALIGNED ? 0 : j)) < 2 * ROPE_PAIRS;
  }
  DEVICE static bool leads_pair(int j) {
    return ROPE_INTERLEAVED ? (j + OFFSET) % 2 == 0 : from_first(ALIGNED ? 0 : j) < ROPE_PAIRS;
  }
  DEVICE static int pair_of(int j) {
    if (ROPE_INTERLEAVED) return P::channel() / 2 + ((j - OFFSET) >> 1);
    return from_first(j) - (leads_pair(j) ? 0 : ROPE_PAIRS);
  }

  // The value of the channel that is `distance` after channel `j`, from whichever lane holds it.
  DEVICE static float neighbour(const float* x, int j, int distance) {
    const int within = ((j + distance) % RUN + RUN) % RUN;
    const int lanes = (j + distance - within) / RUN;
    return lanes == 0 ? x[within] : __shfl_sync(ALL_LANES, x[within], (threadIdx.x + lanes) % 32);
  }

  DEVICE static float partner(const float* x, int j) {
    if constexpr (ROPE_INTERLEAVED) {
      return neighbour(x, j, leads_pair(j) ? 1 : -1);
    } else if constexpr (APART % RUN == 0) {
      return __shfl_sync(ALL_LANES, x[j], (threadIdx.x + (leads_pair(j) ? APART : -APART) / RUN) % 32);
    } else {
      const float after = neighbour(x, j, APART);
      const float before = neighbour(x, j, -APART);
      return leads_pair(j) ? after : before;
    }
  }

  Rotation rotations[RUN];  // The sine is negated for the first channel of a pair.
};
