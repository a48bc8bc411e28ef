// Loads K and V with TMA. A box is BOX_KEYS keys of one page by one panel.
#pragma once
#include "attention/keys.cuh"
#include "hopper/handover.cuh"
#include "ptx/tma.cuh"

struct Loader {
  static constexpr int ARRIVALS = 1;
  static constexpr int BOXES = KEYS / BOX_KEYS;
  static constexpr int WARPS = LOADERS / 32;

  struct Source {
    int head, page, row;
  };

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {
    if (threadIdx.x == 0) tma_prefetch(p.k_map);
    if (threadIdx.x == 0 && !SHARED_KV) tma_prefetch(p.v_map);
  }

  // A warp issues a copy only every 45 cycles or so, so the boxes are dealt to the warps in turn.
  DEVICE static int own_box() { return threadIdx.x % 32 * WARPS + threadIdx.x / 32; }

  // A box with no live key gets a page outside the tensor, which reads as zeros.
  template <bool EARLY = false>
  DEVICE static Source find(const WorkItem& item, const int* table, int tile) {
    const int key = tile * KEYS + own_box() * BOX_KEYS;
    const bool live = own_box() < BOXES && holds_any(item.live, key, BOX_KEYS);
    return {item.kv_head, live ? page_of<EARLY>(table, item.request, key) : -1, row_in_page(item.request, key)};
  }

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) { copy<ceil_div(QK_ROW_BYTES, PANEL_WIDTH)>(source, p.k_map, keys); }
  DEVICE void load_values(const Source& source) { copy<ceil_div(2 * V_DIM, PANEL_WIDTH)>(source, p.v_map, values); }

  DEVICE void drain() {}

  // TMA takes its operands from uniform registers. The shuffles put them there, and so spare it a loop over the lanes.
  template <int PANELS>
  DEVICE static void copy(const Source& source, const TensorMap& map, KeyRing& ring) {
    const int warp = warp_index();
    if (BOXES < WARPS && warp >= BOXES) return;
    ring.wait_until_empty();
    if (threadIdx.x == 0) mbarrier_arrive_expecting(ring.full(), PANELS * KeyTile::PANEL_BYTES);
    const int head = __shfl_sync(ALL_LANES, source.head, 0);
    UNROLL for (int lane = 0; lane < ceil_div(BOXES, WARPS); ++lane) {
      const int box = lane * WARPS + warp;
      const int page = __shfl_sync(ALL_LANES, source.page, lane);
      const int row = BOX_KEYS == PAGE_SIZE ? 0 : __shfl_sync(ALL_LANES, source.row, lane);
      if ((BOXES % WARPS != 0 && box >= BOXES) || !elected()) continue;
      UNROLL for (int panel = 0; panel < PANELS; ++panel) {
        tma_load(ring.tile().at(box * BOX_KEYS, panel * PANEL_WIDTH), map, ring.full(),
                 panel * PANEL_WIDTH * 8 / CacheType::BITS, row, head, page, READ_ONCE ? EVICT_FIRST : EVICT_NORMAL);
      }
    }
    __syncwarp();
    ring.advance();
  }
};
