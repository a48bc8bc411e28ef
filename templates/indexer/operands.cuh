// Keys go from the cache straight to registers, as the left operand. A lane loads 16 adjacent bytes at a time, which
// puts the channels in an order of their own, so the queries are laid out in shared memory in that same order.
#pragma once
#include "attention/fragment.cuh"
#include "attention/swizzle.cuh"
#include "formats/widen.cuh"
#include "indexer/candidates.cuh"

using Bytes16 = Vector<u32, 4>;
using QueryTile = Tile<TILE_TOKENS * PADDED_HEADS>;  // a row is one head of one token

constexpr int LOADS = HEAD_DIM * CacheType::BITS / 8 / 64;           // of each lane of a quad, for one row
constexpr int LOAD_WORDS = 4 * OperandType::BITS / CacheType::BITS;  // that one load becomes
constexpr int SLICES = LOADS * LOAD_WORDS / 2;                       // of 32 bytes, in a row of an operand

DEVICE u32 operand_word(const Bytes16& loaded, int i) {
  if constexpr (SAME<CacheType, OperandType>) return loaded.at[i];
  return widen_e4m3<OperandType>(loaded.at[i / 2], i % 2);
}

// Padded heads are 0.
DEVICE void load_queries(const IndexerParams& p, int first_token, int tokens, QueryTile tile) {
  _Pragma("unroll 4") for (int row = threadIdx.x / 4; row < tokens * PADDED_HEADS; row += THREADS / 4) {
    const InputRow at = input_row(p.queries, first_token + row / PADDED_HEADS);
    const int head = row % PADDED_HEADS;
    UNROLL for (int n = 0; n < LOADS; ++n) {
      const Bytes16 loaded =
          head < HEADS ? load(address<Bytes16>(p.q, at.outer, at.row, head) + 4 * n + quad_lane()) : Bytes16{};
      UNROLL for (int i = 0; i < LOAD_WORDS; ++i) {
        store_shared(tile.at(row, 16 * (n * LOAD_WORDS + i) + 4 * quad_lane()), operand_word(loaded, i));
      }
    }
  }
}

// Where a thread's two rows of a step are. Rows from `first` to `end - 1` are live, and the others are never read.
struct KeyPlaces {
  Place at[2];

  DEVICE static int row(int step, int r) {
    return step * STEP_INDEX_ROWS + threadIdx.x / 32 * WARP_INDEX_ROWS + fragment_row(r);
  }

  DEVICE KeyPlaces(const IndexerParams& p, const Request& request, int step, int first, int end) {
    UNROLL for (int r = 0; r < 2; ++r) {
      const int key = row(step, r) >= first && row(step, r) < end ? row(step, r) * ROW_KEYS : -1;
      at[r] = place_of_key(p.queries.batch, p.cache, request, key);
      at[r].row /= ROW_KEYS;
    }
  }
};

struct LoadedKeys {
  Bytes16 loaded[2][LOADS] = {};
  float scales[2] = {1, 1};

  DEVICE LoadedKeys(const CacheParams& cache, const KeyPlaces& places) {
    UNROLL for (int r = 0; r < 2; ++r) {
      if (!places.at[r].is_in(cache)) continue;
      const CacheRow row = places.at[r].row_of(cache, 0);
      UNROLL for (int n = 0; n < LOADS; ++n) loaded[r][n] = load_nth<Bytes16>(row.codes, 4 * n + quad_lane());
      if constexpr (SAME<CacheType, E4M3>) scales[r] = load_nth<float>(row.scales, 0);
    }
  }
};

struct Keys {
  u32 slices[SLICES][4];
  float scales[2];

  DEVICE explicit Keys(const LoadedKeys& from) : scales{from.scales[0], from.scales[1]} {
    UNROLL for (int i = 0; i < 2 * SLICES; ++i) {
      UNROLL for (int r = 0; r < 2; ++r) {
        slices[i / 2][i % 2 * 2 + r] = operand_word(from.loaded[r][i / LOAD_WORDS], i % LOAD_WORDS);
      }
    }
  }
};
