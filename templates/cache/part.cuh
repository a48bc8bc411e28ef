// How a warp holds up to WARP_HEADS heads of one token. A group of lanes shares a head, each lane taking a run of
// adjacent channels, and it takes the same run of the group's head in every pass.
#pragma once
#include "cache/token.cuh"
#include "formats/pieces.cuh"
#include FORMAT

enum class Role { query, key, value };

DEVICE constexpr int power_of_two_from(int n) { return n <= 1 ? 1 : 2 * power_of_two_from(ceil_div(n, 2)); }

// HEAD_COUNT heads of CHANNELS channels, which start at channel FIRST of the spec's head.
template <Role ROLE, int HEAD_COUNT, int CHANNELS, int FIRST = 0> struct Part {
  static constexpr bool QUERY = ROLE == Role::query;
  static constexpr bool VALUE = ROLE == Role::value;
  static constexpr bool TAKES_ROPE = !VALUE && FIRST + CHANNELS == HEAD_DIM;
  static constexpr int COUNT = HEAD_COUNT;
  static constexpr int DIM = CHANNELS;
  static constexpr int FIRST_CHANNEL = FIRST;

  static constexpr int LEAST_RUN = round_up(ceil_div(DIM, 32), QUERY ? PIECE : Format::BLOCK);
  static constexpr int RUN = ROW_SCALES && !QUERY ? power_of_two_from(LEAST_RUN) : LEAST_RUN;  // has only one scale
  static constexpr int PIECES = RUN / PIECE;
  static constexpr int LANES = power_of_two_from(ceil_div(DIM, RUN));
  static constexpr int PASSES = ceil_div(COUNT < WARP_HEADS ? COUNT : WARP_HEADS, 32 / LANES);
  static constexpr int WARPS = ceil_div(COUNT, WARP_HEADS);  // for each token

  int first_head;

  DEVICE static int channel(int piece = 0) { return lane_in_group<LANES>() * RUN + piece * PIECE; }
  DEVICE static bool has_piece(int piece) { return LANES * RUN == DIM || channel(piece) < DIM; }

  DEVICE int head(int pass) const { return first_head + pass * (32 / LANES) + group_in_warp<LANES>(); }
  DEVICE bool has_head(int pass) const {
    constexpr bool FULL = COUNT % WARP_HEADS == 0 && PASSES * (32 / LANES) == WARP_HEADS;
    return FULL || head(pass) < min(first_head + WARP_HEADS, COUNT);
  }
};

// A lane's run of one head, as it is stored. What the lane does not have is 0.
template <class P> struct StoredRun {
  Piece<InputType> pieces[P::PIECES];

  DEVICE void read(const char* head, bool wanted) {
    const auto* from = reinterpret_cast<const Piece<InputType>*>(head) + P::channel() / PIECE;
    UNROLL for (int i = 0; i < P::PIECES; ++i) {
      pieces[i] = {};
      if (wanted && P::has_piece(i)) pieces[i] = load(from + i);
    }
  }

  DEVICE float operator[](int j) const { return element<InputType>(pieces[j / PIECE], j % PIECE); }
};
