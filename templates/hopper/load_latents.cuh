// Loads FP8 latents with TMA. The scores take them as they are. The producer widens their first V_DIM channels for the
// value product, a part at a time, while the next tile is in flight.
#pragma once
#include "hopper/boxes.cuh"
#include "hopper/handover.cuh"

static_assert(KEYS / PARTS == 8 * LOADERS / 32 && V_DIM % 64 == 0, "a warp has 8 rows of each part");

struct Loader {
  static constexpr int ARRIVALS = 1;               // at a stage's barrier, when it is full
  static constexpr bool FENCES = true;             // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0

  DEVICE static int own_row(int part) { return part * (KEYS / PARTS) + threadIdx.x / 32 * 8 + row_to_widen(); }

  struct Source : BoxSource {
    u32 live;  // a bit for the thread's row of each part

    template <bool EARLY = false> DEVICE static Source find(const WorkItem& item, const Step& step, const int* table) {
      Source source{BoxSource::find<EARLY>(item, step, table), 0};
      UNROLL for (int part = 0; part < PARTS; ++part) source.live |= step.is_live(item, own_row(part)) << part;
      return source;
    }
  };

  const AttentionParams& p;
  KeyRing landing = key_ring(), keys = key_ring();
  PartRing values = part_ring();
  ItemSender sender;
  bool opens_item = false, in_flight = false;
  u32 live = 0;  // of the tile in flight

  DEVICE explicit Loader(const AttentionParams& params) : p(params) { prefetch_maps(p); }

  // The item follows its first tile, because the consumers need the last one's values before they can take it.
  DEVICE void open_item() { opens_item = true; }

  DEVICE void load_keys(const Source& source) {
    load_boxes<HEAD_DIM>(source, p.k_map, landing);
    drain();
    if (opens_item) sender.send(p);
    opens_item = false;
    in_flight = true;
    live = source.live;
  }

  DEVICE void drain() {
    if (!in_flight) return;
    keys.wait_until_full();
    UNROLL for (int part = 0; part < PARTS; ++part) widen_part(part);
    keys.release();
  }

  DEVICE void widen_part(int part) {
    const int channel = team_member() % 4 * 16;
    const u32 from = afresh(keys.tile().at(own_row(part), channel));
    const u32 to = afresh(values.tile().at(own_row(0), 2 * channel));
    Vector<Format::Stored, 2> codes[V_DIM / 64] = {};
    UNROLL for (int i = 0; i < V_DIM / 64; ++i) {
      const u32 at = (from ^ i % 2 * 64) + i / 2 * KeyTile::PANEL_BYTES;
      if (live >> part & 1) codes[i] = load_shared<Vector<Format::Stored, 2>>(at);
    }
    values.wait_until_empty();
    UNROLL for (int i = 0; i < V_DIM / 64; ++i) {
      UNROLL for (int half = 0; half < 2; ++half) {
        store_shared((to ^ 16 * half) + i * KeyTile::PANEL_BYTES, Format::widen<ValueType>(codes[i].at[half]));
      }
    }
    fence_async_proxy();
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(values.full());
    values.advance();
  }
};
