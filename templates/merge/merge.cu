// Joins (out, lse) pairs that cover different keys, in the order given. ROW_LANES lanes share one head of one token.
#include "cache/warp.cuh"
#include "common/address.cuh"
#include "formats/pieces.cuh"
#include "merge/params.h"
#include "ptx/launch.cuh"

constexpr int ROW_PIECES = V_DIM / PIECE;
constexpr int LANE_PIECES = ceil_div(ROW_PIECES, ROW_LANES);

// A weighted mean of the parts so far, with weights relative to that of the heaviest.
struct Mean {
  float top = -INFINITE;
  float total = 0;
  float sums[LANE_PIECES * PIECE]{};

  DEVICE void add(float lse, const Piece<OutType>* out) {
    if (lse == -INFINITE) return;
    const float raised = fmaxf(top, lse);
    const float kept = fast_exp2((top - raised) * LOG2_E);
    const float weight = fast_exp2((lse - raised) * LOG2_E);
    top = raised;
    total = total * kept + weight;
    UNROLL for (int j = 0; j < LANE_PIECES * PIECE; ++j) {
      sums[j] = sums[j] * kept + weight * element<OutType>(out[j / PIECE], j % PIECE);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) merge(const __grid_constant__ MergePartsParams p) {
  const u32 index = warp_in_grid() * (32u / ROW_LANES) + group_in_warp<ROW_LANES>();
  const bool live = index < static_cast<u32>(p.rows);
  const int lane = lane_in_group<ROW_LANES>();
  const int outer = index / HEADS / p.max_q_len;
  const int row = index / HEADS % p.max_q_len;
  const int head = index % HEADS;
  wait_for_previous_kernel();
  let_next_kernel_start();

  // Two parts at a time, so that the common case waits for memory once.
  Mean mean;
  ROLLED for (int first = 0; live && first < p.count; first += 2) {
    float lse[2] = {-INFINITE, -INFINITE};
    Piece<OutType> out[2][LANE_PIECES]{};
    UNROLL for (int n = 0; n < 2; ++n) {
      if (first + n == p.count) continue;
      const PartialViews& part = p.parts[first + n];
      lse[n] = load(address<float>(part.lse, outer, row, head));
      UNROLL for (int i = 0; i < LANE_PIECES; ++i) {
        const int piece = i * ROW_LANES + lane;
        if (piece < ROW_PIECES) out[n][i] = load(address<Piece<OutType>>(part.out, outer, row, head) + piece);
      }
    }
    UNROLL for (int n = 0; n < 2; ++n) mean.add(lse[n], out[n]);
  }

  __syncwarp();  // The result may replace a part's `lse`, which every lane of the row has to read first.
  if (!live) return;
  const float factor = mean.total == 0 ? 0 : 1 / mean.total;
  UNROLL for (int i = 0; i < LANE_PIECES; ++i) {
    const int piece = i * ROW_LANES + lane;
    if (piece >= ROW_PIECES) continue;
    store(address<Piece<OutType>>(p.merged.out, outer, row, head) + piece,
          narrow<OutType>(mean.sums + i * PIECE, factor));
  }
  if (lane == 0 && p.merged.lse.data) {
    store(address<float>(p.merged.lse, outer, row, head), mean.top + fast_log2(mean.total) * LN_2);
  }
}
