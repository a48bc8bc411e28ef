// Loads K and V from the workspace, where `copy` has left each tile as the products take it. FP8 products
// take K as it is stored, so that stays in the cache if TMA can reach it there.
#pragma once
#include "hopper/boxes.cuh"
#include "hopper/handover.cuh"
#include "keys/copied.cuh"
#include "ptx/tma.cuh"

struct Loader {
  static constexpr int ARRIVALS = 1;               // at a stage's barrier, when it is full
  static constexpr bool FENCES = true;             // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0

  // Each tile of the copy counts as a page.
  struct Source {
    int page;
    BoxSource in_cache;

    template <bool EARLY = false> DEVICE static Source find(const WorkItem& item, const Step& step, const int* table) {
      Source source{(item.link + CopiedTiles(item.live).place_of(step.key(0))) * KV_HEADS + item.kv_head};
      if constexpr (COPIED_KEY_BYTES == 0) source.in_cache = BoxSource::find<EARLY>(item, step, table);
      return source;
    }
  };

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {}

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) {
    if constexpr (COPIED_KEY_BYTES == 0) {
      load_boxes<HEAD_DIM>(source.in_cache, p.k_map, keys);
    } else {
      copy(source, 0, KEY_BYTES, keys);
    }
  }

  DEVICE void load_values(const Source& source) { copy(source, COPIED_KEY_BYTES, VALUE_BYTES, values); }

  DEVICE void drain() {}

  DEVICE void copy(const Source& source, int offset, int bytes, KeyRing& ring) const {
    if (warp_index() > 0) return;
    ring.wait_until_empty();
    if (elected()) {
      mbarrier_arrive_expecting(ring.full(), bytes);
      bulk_load(ring.tile().base, p.copy + i64{source.page} * (COPIED_KEY_BYTES + VALUE_BYTES) + offset, bytes,
                ring.full());
    }
    __syncwarp();
    ring.advance();
  }
};
