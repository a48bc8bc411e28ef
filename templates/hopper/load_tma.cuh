// Loads K and V with TMA, straight into their operand tiles.
#pragma once
#include "hopper/boxes.cuh"
#include "hopper/handover.cuh"

struct Loader {
  static constexpr int ARRIVALS = 1;
  using Source = BoxSource;

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) { prefetch_maps(p); }

  template <bool EARLY = false>
  DEVICE static Source find(const WorkItem& item, const int* table, int tile) {
    return locate_boxes<EARLY>(item, table, tile);
  }

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) { copy<ceil_div(QK_ROW_BYTES, PANEL_WIDTH)>(source, p.k_map, keys); }
  DEVICE void load_values(const Source& source) { copy<ceil_div(2 * V_DIM, PANEL_WIDTH)>(source, p.v_map, values); }

  DEVICE void drain() {}

  template <int PANELS>
  DEVICE static void copy(const Source& source, const TensorMap& map, KeyRing& ring) {
    constexpr int WARPS = ceil_div(BOXES, WARP_BOXES);  // that have a box
    if (WARPS < LOADERS / 32 && warp_index() >= WARPS) return;
    ring.wait_until_empty();
    if (threadIdx.x == 0) mbarrier_arrive_expecting(ring.full(), PANELS * KeyTile::PANEL_BYTES);
    copy_boxes<PANELS>(source, map, ring.tile(), ring.full());
    ring.advance();
  }
};
