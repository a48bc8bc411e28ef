// ldmatrix moves stored bytes as if they were 16-bit values, so a word arrives with 2 * PACKING elements in it. They
// are widened in registers, into pairs that take one element from each half of the word.
#pragma once
#include "attention/fragment.cuh"
#include "formats/widen.cuh"
#include "streaming/ring.cuh"
#include FORMAT

constexpr int PACKING = Format::PACKING;

// The left operand of Q K', with its channels in the order that `Format::unpack` gives those of K.
struct Queries {
  static constexpr int CHUNKS = 2 * StoredKeys::SLICES;  // of 16 stored bytes
  u32 words[CHUNKS * PACKING][2];

  DEVICE void read(const AttentionParams& p, const WorkItem& item) {
    using Channels = Vector<QueryType, 2 * PACKING>;
    UNROLL for (int r = 0; r < 2; ++r) {
      const QueryRow query = query_row(item, fragment_row(r));
      const Member place = place_in_q(p, item, query.token);
      const Channels* row = address<Channels>(p.q, place.request, place.token, query.head);
      UNROLL for (int chunk = 0; chunk < CHUNKS; ++chunk) {
        const int index = 4 * chunk + quad_lane();
        const bool live = fragment_row(r) < item.rows && index < HEAD_DIM / (2 * PACKING);
        const Channels own = live ? load(row + index) : Channels{};
        UNROLL for (int i = 0; i < PACKING; ++i) {
          words[chunk * PACKING + i][r] = query_pair(own.at[i], own.at[i + PACKING]);
        }
      }
    }
  }
};
