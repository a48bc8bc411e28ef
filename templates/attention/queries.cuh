// Loading an item's queries. The heads that share a KV head are packed into the rows of one tile.
#pragma once
#include "attention/item.cuh"
#include "attention/rope.cuh"  // if ROPE
#include "attention/tile.cuh"
#include "attention/widen.cuh"  // if WIDENED
#include "ptx/copy.cuh"

// Otherwise the tile is complete when `load_queries` returns.
constexpr bool QUERIES_IN_FLIGHT = SAME<QueryType, OperandType> && !ROPE;

// The item is a copy, as one in shared memory would be read again for every row.
template <class Stored = QueryType>
DEVICE void load_queries(const AttentionParams& p, const WorkItem item, Tile<ROWS> tile) {
  constexpr int TEAM_ROWS = ROWS / TEAMS;
  constexpr int CHUNK_CHANNELS = 128 / OperandType::BITS;
  const Request& request = item.request;

  // A team rotates adjacent rows. Otherwise the teams take turns, and stop after the last warp's 16 that has a query.
  const int end = ROPE ? (team() + 1) * TEAM_ROWS : round_up(item.rows, 16);
  ROLLED for (int row = team() * (ROPE ? TEAM_ROWS : 1); row < end; row += ROPE ? 1 : TEAMS) {
    const QueryRow query = unchecked_query_row(item, row);
    const int token = request.q_start + query.token;
    UNROLL for (int first = 0; first < 2 * QK_SLICES; first += 8) {
      const int chunk = first + team_member();
      const int channel = chunk * CHUNK_CHANNELS;
      const bool live = row < item.rows && channel < HEAD_DIM;
      const Stored* from = SHARED_KV && channel >= V_DIM
                               ? address<Stored>(p.q_tail, request.index, token, query.head) + (channel - V_DIM)
                               : address<Stored>(p.q, request.index, token, query.head) + channel;
      if (chunk >= 2 * QK_SLICES) continue;
      if constexpr (SAME<Stored, OperandType>) {
        copy_async<16>(tile.at(row, 16 * chunk), from, live);
      } else {
        const auto bytes = live ? load(reinterpret_cast<const Vector<u32, 2>*>(from)) : Vector<u32, 2>{};
        store_shared(tile.at(row, 16 * chunk), widen(bytes, Stored{}, OperandType{}));
      }
    }
  }
  if constexpr (ROPE) {
    commit_copies();
    wait_for_copies<0>();
    rotate_rows(tile, [&](int row) { return position(p.batch, request, query_row(item, row).token); });
  }
}
