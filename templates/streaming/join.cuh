// At the end of an item the warps join their results. Each then writes COLUMNS of every row.
#pragma once
#include "attention/epilogue.cuh"
#include "streaming/products.cuh"

struct WarpResult {
  Vector<float, 2> sums[ROWS][WARPS * COLUMNS / 2 + 4];  // the padding spreads rows over the banks
  Vector<float, 4> totals[32];                           // each lane's Softmax
};
static_assert(sizeof(WarpResult) <= WARP_BYTES);

DEVICE WarpResult& result_of(int warp) { return *reinterpret_cast<WarpResult*>(shared().warps[warp]); }

DEVICE void publish(WarpResult& result, const Sums& sums, const Softmax& softmax) {
  __syncwarp();
  UNROLL for (int r = 0; r < 2; ++r) {
    UNROLL for (int i = 0; i < Sums::CHUNKS * PACKING; ++i) {
      const int chunk = i / PACKING, pair = i % PACKING;
      result.sums[fragment_row(r)][(4 * chunk + quad_lane()) * PACKING + pair] = {
          {sums.at(r, chunk, 2 * pair), sums.at(r, chunk, 2 * pair + 1)}};
    }
  }
  result.totals[threadIdx.x % 32] = softmax.packed();
}

DEVICE void join_and_write(const AttentionParams& p, const WorkItem& item, int warp) {
  const auto totals_of = [](int w) { return Softmax::unpacked(result_of(w).totals[threadIdx.x % 32]); };
  Softmax joined;
  float out[COLUMNS / 2] = {};
  UNROLL for (int r = 0; r < 2; ++r) {
    UNROLL for (int w = 0; w < WARPS; ++w) joined.shift[r] = fmaxf(joined.shift[r], totals_of(w).shift[r]);
    UNROLL for (int w = 0; w < WARPS; ++w) {
      const WarpResult& part = result_of(w);
      const float weight = fast_exp2(totals_of(w).shift[r] - joined.shift[r]);
      joined.sum[r] += totals_of(w).sum[r] * weight;
      UNROLL for (int c = 0; c < COLUMNS / 4; c += 2) {
        const auto pair = part.sums[fragment_row(r)][(warp * COLUMNS + column_offset(c)) / 2 + quad_lane()];
        UNROLL for (int j = 0; j < 2; ++j) out[fragment_index(r, c + j)] += pair.at[j] * (weight * Format::UNIT);
      }
    }
  }
  write_rows(p, item, 0, warp * COLUMNS, out, joined);
}
