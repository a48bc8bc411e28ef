// Fetches tiles of 8-bit codes for the preparing loader with TMA, which takes fewer instructions from the softmax than
// a gather. A warp prepares the keys that it fetched, so it has barriers of its own.
#pragma once
#include "hopper/boxes.cuh"
#include "hopper/dead_rows.cuh"
#include "hopper/slots.cuh"

constexpr int WARP_KEYS = WARP_BOXES * BOX_KEYS;
static_assert(WARP_KEYS * LOADERS / 32 == KEYS && WARP_KEYS <= 32);
static_assert(!Format::BLOCK_SCALED, "boxes bring no scales");

DEVICE int first_of_warp() { return threadIdx.x / 32 * WARP_KEYS; }

// A thread takes 16 codes of one row in 8.
template <class To, int CHANNELS> DEVICE void widen_rows(KeyTile staged, KeyTile operand) {
  const int row = first_of_warp() + row_to_widen();
  UNROLL for (int first = 0; first < CHANNELS; first += 64) {
    const int channel = first + team_member() % 4 * 16;
    if (channel >= CHANNELS) continue;
    const u32 from = afresh(staged.at(row, Format::code_bytes(channel)));
    const u32 to = afresh(operand.at(row, 2 * channel));
    Vector<Format::Stored, 2> codes[WARP_KEYS / 8];  // all are read first, so that the reads overlap
    UNROLL for (int i = 0; i < WARP_KEYS / 8; ++i) {
      codes[i] = load_shared<Vector<Format::Stored, 2>>(from + 8 * i * PANEL_WIDTH);
    }
    UNROLL for (int i = 0; i < WARP_KEYS / 8; ++i) {
      UNROLL for (int half = 0; half < 2; ++half) {
        store_shared((to ^ 16 * half) + 8 * i * PANEL_WIDTH, Format::widen<To>(codes[i].at[half]));
      }
    }
  }
}

struct Fetcher {
  struct Source : BoxSource {
    int first_key;
    u32 live;  // a bit for each of the warp's keys

    template <bool EARLY = false> DEVICE static Source find(const WorkItem& item, const Step& step, const int* table) {
      const int lane = threadIdx.x % 32;
      const u32 live = __ballot_sync(ALL_LANES, lane >= WARP_KEYS || step.is_live(item, first_of_warp() + lane));
      return {BoxSource::find<EARLY>(item, step, table), step.key(0), live};
    }
  };

  DEVICE static void set_up(const AttentionParams& p, SlotRing slots) {
    prefetch_maps(p);
    if (threadIdx.x % 32 == 0) slots.initialise(1, 1);
    fence_async_proxy();
    __syncwarp();
  }

  DEVICE static void start(const AttentionParams& p, const Source& source, bool is_keys, KeyTile landing,
                           const SlotRing& slots) {
    if (is_keys) {
      copy<HEAD_DIM>(source, p.k_map, landing, slots.full());
    } else {
      copy<V_DIM>(source, p.v_map, landing, slots.full());
    }
  }

  template <int CHANNELS>
  DEVICE static void copy(const Source& source, const TensorMap& map, KeyTile landing, u32 barrier) {
    if (threadIdx.x % 32 == 0) mbarrier_arrive_expecting(barrier, PANELS<CHANNELS> * WARP_KEYS * PANEL_WIDTH);
    copy_boxes<CHANNELS>(source, map, landing, barrier);
  }

  DEVICE static void start_nothing() {}

  DEVICE static void await_oldest(const SlotRing& slots) { slots.wait_for_last_round(); }

  DEVICE static void prepare(KeyTile operand, KeyTile staged, bool is_keys, int, u32 live) {
    if ((SHARED_KV || !is_keys) && live != ALL_LANES) {
      const int first = first_of_warp();
      clear_dead_rows<4>(staged, first, first + WARP_KEYS, [&](int index) { return live >> (index - first) & 1; });
      __syncwarp();
    }
    if constexpr (WIDENED) {
      if (is_keys) {
        widen_rows<OperandType, HEAD_DIM>(staged, operand);
      } else {
        widen_rows<ValueType, V_DIM>(staged, operand);
      }
    }
  }
};
