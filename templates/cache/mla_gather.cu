// Copies cached latents to contiguous rows, and dequantises them. ROW_LANES lanes share a row.
#include "cache/lookup.cuh"
#include "formats/pieces.cuh"
#include "ptx/launch.cuh"
#include FORMAT

constexpr int ROW_PIECES = HEAD_DIM / PIECE;
constexpr int LANE_PIECES = ceil_div(ROW_PIECES, ROW_LANES);

extern "C" __global__ void __launch_bounds__(THREADS, 1) mla_gather(const __grid_constant__ GatherParams p) {
  const int row = warp_in_grid() * (32 / ROW_LANES) + group_in_warp<ROW_LANES>();
  const int lane = lane_in_group<ROW_LANES>();
  wait_for_previous_kernel();
  let_next_kernel_start();

  const Owner owner = find_owner<ROW_LANES>(p.batch, p.offsets, row);
  if (!owner.found || row >= p.rows) return;
  const float scale = Format::SCALED ? scale_of(p.scale, owner.request.index, 0) : 1;
  const int start = p.starts.data ? index_at(p.starts, owner.request.index) : 0;
  const Place place = place_of_key(p.batch, p.cache, owner.request, start + row - owner.request.q_start);

  // A row past the request's last token becomes 0.
  Format::Stored stored[LANE_PIECES]{};
  if (place.is_in(p.cache)) {
    UNROLL for (int i = 0; i < LANE_PIECES; ++i) {
      const int piece = i * ROW_LANES + lane;
      if (piece < ROW_PIECES) stored[i] = Format::read(place.row_of(p.cache, 0), piece);
    }
  }
  UNROLL for (int i = 0; i < LANE_PIECES; ++i) {
    const int piece = i * ROW_LANES + lane;
    if (piece >= ROW_PIECES) continue;
    store(address<Piece<InputType>>(p.out, 0, row, 0) + piece, Format::restore<InputType>(stored[i], scale));
  }
}
