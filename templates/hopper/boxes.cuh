// Copying a tile of K or V with TMA. A box is BOX_KEYS keys of one page by one panel.
// A warp issues a copy only every 45 cycles or so, so the producer's warps share a tile's boxes.
#pragma once
#include "attention/item.cuh"
#include "attention/tile.cuh"
#include "hopper/shared.cuh"
#include "ptx/tma.cuh"
#include FORMAT
#include WALK

constexpr int BOXES = KEYS / BOX_KEYS;
constexpr int WARP_BOXES = ceil_div(BOXES, LOADERS / 32);

template <int CHANNELS> constexpr int PANELS = ceil_div(Format::code_bytes(CHANNELS), PANEL_WIDTH);

// Which of 8 rows a thread widens. Half a team has a row 5 away, so that no read or write has a bank conflict.
DEVICE int row_to_widen() { return team() % 4 ^ team_member() / 4 * 5; }

// Lane i knows where the warp's i-th box is.
struct BoxSource {
  int head, page, row;

  // A box with no live key gets a page outside the tensor, which reads as zeros.
  template <bool EARLY = false> DEVICE static BoxSource find(const WorkItem& item, const Step& step, const int* table) {
    const int box = threadIdx.x / 32 * WARP_BOXES + threadIdx.x % 32 % WARP_BOXES, key = step.key(box * BOX_KEYS);
    const bool live =
        (BOXES == WARP_BOXES * LOADERS / 32 || box < BOXES) && step.any_live(item, box * BOX_KEYS, BOX_KEYS);
    return {cache_head(item), live ? page_of<EARLY>(table, item.request, key) : -1, row_in_page(item.request, key)};
  }
};

DEVICE void prefetch_maps(const AttentionParams& p) {
  if (threadIdx.x == 0) tma_prefetch(p.k_map);
  if (!SHARED_KV && threadIdx.x == 0) tma_prefetch(p.v_map);
}

// TMA takes its operands from uniform registers. The shuffles put them there, and so spare it a loop over the lanes.
template <int CHANNELS>
DEVICE void copy_boxes(const BoxSource& source, const TensorMap& map, KeyTile tile, u32 barrier) {
  const int first_box = warp_index() * WARP_BOXES;
  const int head = __shfl_sync(ALL_LANES, source.head, 0);
  UNROLL for (int lane = 0; lane < WARP_BOXES; ++lane) {
    const int page = __shfl_sync(ALL_LANES, source.page, lane);
    const int row = BOX_KEYS == PAGE_SIZE ? 0 : __shfl_sync(ALL_LANES, source.row, lane);
    if ((BOXES % WARP_BOXES != 0 && first_box + lane >= BOXES) || !elected()) continue;
    UNROLL for (int panel = 0; panel < PANELS<CHANNELS>; ++panel) {
      tma_load(tile.at(0, panel * PANEL_WIDTH) + (first_box + lane) * BOX_KEYS * PANEL_WIDTH, map, barrier,
               panel * PANEL_WIDTH / Format::code_bytes(1), row, head, page, READ_ONCE ? EVICT_FIRST : EVICT_NORMAL);
    }
  }
  __syncwarp();
}

// Fills the ring's next tile.
template <int CHANNELS> DEVICE void load_boxes(const BoxSource& source, const TensorMap& map, KeyRing& ring) {
  constexpr int WARPS = ceil_div(BOXES, WARP_BOXES);  // that have a box
  if (WARPS < LOADERS / 32 && warp_index() >= WARPS) return;
  ring.wait_until_empty();
  if (threadIdx.x == 0) mbarrier_arrive_expecting(ring.full(), PANELS<CHANNELS> * KeyTile::PANEL_BYTES);
  copy_boxes<CHANNELS>(source, map, ring.tile(), ring.full());
  ring.advance();
}
