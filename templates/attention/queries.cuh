// Loading an item's queries. The heads that share a KV head are packed into the rows of one tile.
#pragma once
#include "attention/item.cuh"
#include "attention/rope.cuh"  // if ROPE
#include "attention/tile.cuh"
#include "attention/widen.cuh"  // if WIDENED
#include "ptx/copy.cuh"

// Otherwise the tile is complete when `load_queries` returns.
constexpr bool QUERIES_IN_FLIGHT = SAME<QueryType, OperandType> && !ROPE;

// Steps through an item's rows of a tensor, STRIDE at a time, with no multiplication on the way.
template <class T, int STRIDE>
class RowWalk {
 public:
  DEVICE RowWalk(const View& tensor, const Request& request, QueryRow first)
      : view(tensor),
        at(address(view, request.index, request.q_start + first.token, first.head)),
        in_group(static_cast<u32>(first.head) % GROUP) {}

  DEVICE const T* row() const { return reinterpret_cast<const T*>(at); }

  DEVICE void advance() {
    at += STRIDE / GROUP * view.row + STRIDE % GROUP * view.head;
    if (STRIDE % GROUP == 0 || (in_group += STRIDE % GROUP) < GROUP) return;
    in_group -= GROUP;
    at += view.row - GROUP * view.head;
  }

 private:
  const View& view;
  const char* at;
  int in_group;
};

// The item is a copy, as one in shared memory would be read again for every row.
template <class Stored = QueryType>
DEVICE void load_queries(const AttentionParams& p, const WorkItem item, Tile<ROWS> tile) {
  constexpr int CHUNK_CHANNELS = 128 / OperandType::BITS;
  const Request& request = item.request;

  // A team rotates adjacent rows. Otherwise the teams take turns. Rows past the item's last become zeros.
  constexpr int STRIDE = ROPE ? 1 : TEAMS;
  const int begin = afresh(team()) * (ROPE ? ROWS / TEAMS : 1), member = afresh(team_member());
  const QueryRow query = unchecked_query_row(item, begin);
  RowWalk<Stored, STRIDE> q(p.q, request, query), tail(p.q_tail, request, query);
  UNROLL for (int i = 0; i < ceil_div(ROWS, TEAMS); ++i, q.advance(), tail.advance()) {
    const int row = begin + i * STRIDE;
    if (ROWS % TEAMS != 0 && row >= ROWS) break;
    UNROLL for (int first = 0; first < 2 * QK_SLICES; first += 8) {
      const int chunk = first + member;
      const int channel = chunk * CHUNK_CHANNELS;
      const bool live = row < item.rows && channel < HEAD_DIM;
      const Stored* from = SHARED_KV && channel >= V_DIM ? tail.row() + (channel - V_DIM) : q.row() + channel;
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
