// Loading an item's queries. The heads of one KV head are packed into its rows.
#pragma once
#include "attention/item.cuh"
#include "attention/rope.cuh"
#include "attention/tile.cuh"
#include "formats/widen.cuh"
#include "ptx/copy.cuh"

// Otherwise the tile is complete when `load_queries` returns.
constexpr bool QUERIES_IN_FLIGHT = SAME<QueryType, OperandType> && !ROPE;

// Moves through an item's rows of Q, STRIDE at a time, with no multiplication on the way.
template <int STRIDE> class QueryCursor {
 public:
  DEVICE QueryCursor(const AttentionParams& params, const Request& request, QueryRow first) : p(params) {
    at = address(p.q, request.index, request.q_start + first.token, first.head);
    if constexpr (SHARED_KV) tail = address(p.q_tail, request.index, request.q_start + first.token, first.head);
    in_group = static_cast<u32>(first.head) % GROUP;
  }

  DEVICE const QueryType* from(int channel) const {
    if (SHARED_KV && channel >= V_DIM) return reinterpret_cast<const QueryType*>(tail) + (channel - V_DIM);
    return reinterpret_cast<const QueryType*>(at) + channel;
  }

  DEVICE void move_to(const Member& place, int head) {
    at = address(p.q, place.request, place.token, head);
    if constexpr (SHARED_KV) tail = address(p.q_tail, place.request, place.token, head);
  }

  DEVICE void advance() {
    move(STRIDE / GROUP, STRIDE % GROUP);
    if (STRIDE % GROUP == 0 || (in_group += STRIDE % GROUP) < GROUP) return;
    in_group -= GROUP;
    move(1, -GROUP);
  }

 private:
  DEVICE void move(int tokens, int heads) {
    at += tokens * p.q.row + heads * p.q.head;
    if constexpr (SHARED_KV) tail += tokens * p.q_tail.row + heads * p.q_tail.head;
  }

  const AttentionParams& p;
  const char* at;
  const char* tail;
  int in_group;
};

// Rows past the last become zeros. The item is a copy, as one in shared memory would be read again for every row.
DEVICE void load_queries(const AttentionParams& p, const WorkItem item, Tile<ROWS> tile) {
  constexpr int CHUNK_CHANNELS = 128 / OperandType::BITS;
  constexpr int STRIDE = ROPE ? 1 : TEAMS;  // between the rows of a team
  const int begin = ROPE ? afresh(team()) * (ROWS / TEAMS) : afresh(team());
  const int member = afresh(threadIdx.x) % 8;
  QueryCursor<STRIDE> q(p, item.request, unchecked_query_row(item, begin));
  UNROLL for (int i = 0; i < ceil_div(ROWS, TEAMS); ++i, q.advance()) {
    const int row = begin + i * STRIDE;
    if (ROWS % TEAMS != 0 && row >= ROWS) break;
    if constexpr (SHARES_KEYS) {
      if (is_shared(item)) q.move_to(place_in_q(p, item, query_row(item, row).token), query_row(item, row).head);
    }
    UNROLL for (int first = 0; first < 2 * QK_SLICES; first += 8) {
      const int chunk = first + member, channel = chunk * CHUNK_CHANNELS;
      const bool live = row < item.rows && channel < HEAD_DIM;
      if (chunk >= 2 * QK_SLICES) continue;
      if constexpr (SAME<QueryType, OperandType>) {
        copy_async(tile.at(row, 16 * chunk), q.from(channel), live);
      } else {
        const auto bytes = live ? load(reinterpret_cast<const Vector<u32, 2>*>(q.from(channel))) : Vector<u32, 2>{};
        store_shared(tile.at(row, 16 * chunk),
                     widen_piece(bytes, [](u32 codes, int pair) { return widen_e4m3<OperandType>(codes, pair); }));
      }
    }
  }
  if constexpr (ROPE) {
    commit_copies();
    wait_for_copies<0>();
    rotate_rows<(OVER_COPY && GROUP > 1)>(
        tile, [&](int row) { return position(p.batch, item.request, query_row(item, row).token); });
  }
}
