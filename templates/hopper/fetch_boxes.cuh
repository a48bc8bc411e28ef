// Fetches tiles of 8-bit codes for the preparing loader with TMA, which takes fewer instructions from the softmax than
// a gather. A warp prepares the keys that it fetched, so it has barriers of its own.
#pragma once
#include "attention/widen.cuh"  // if WIDENED
#include "hopper/boxes.cuh"
#include "hopper/shared.cuh"

constexpr int WARP_KEYS = WARP_BOXES * BOX_KEYS;
static_assert(WARP_KEYS * LOADERS / 32 == KEYS && WARP_KEYS <= 32 && CacheType::BITS == 8);

// A thread takes 16 codes of one row in 8. Half a team has a row 5 away, so that no read or write has a bank conflict.
template <class To, int CHANNELS>
DEVICE void widen_rows(KeyTile staged, KeyTile operand) {
  const int row = threadIdx.x / 32 * WARP_KEYS + (team() % 4 ^ team_member() / 4 * 5);
  UNROLL for (int first = 0; first < CHANNELS; first += 64) {
    const int channel = first + team_member() % 4 * 16;
    if (channel >= CHANNELS) continue;
    const u32 from = afresh(staged.at(row, channel));
    const u32 to = afresh(operand.at(row, 2 * channel));
    Vector<Vector<u32, 2>, 2> codes[WARP_KEYS / 8];  // all are read first, so that the reads overlap
    UNROLL for (int i = 0; i < WARP_KEYS / 8; ++i) {
      codes[i] = load_shared<Vector<Vector<u32, 2>, 2>>(from + 8 * i * PANEL_WIDTH);
    }
    UNROLL for (int i = 0; i < WARP_KEYS / 8; ++i) {
      UNROLL for (int half = 0; half < 2; ++half) {
        store_shared((to ^ 16 * half) + 8 * i * PANEL_WIDTH, widen(codes[i].at[half], CacheType{}, To{}));
      }
    }
  }
}

class Fetcher {
 public:
  struct Source {
    BoxSource boxes;
    int tile;
    u32 live;  // a bit for each of the warp's keys
  };

  DEVICE explicit Fetcher(const AttentionParams& p) {
    prefetch_maps(p);
    if (threadIdx.x % 32 == 0) Landings(newest).initialise(1, 1);
    fence_async_proxy();
    __syncwarp();
  }

  template <bool EARLY>
  DEVICE static Source find(const WorkItem& item, const int* table, int tile) {
    const int lane = threadIdx.x % 32, key = tile * KEYS + threadIdx.x / 32 * WARP_KEYS + lane;
    const u32 live = __ballot_sync(ALL_LANES, lane >= WARP_KEYS || holds(item.live, key));
    return {locate_boxes<EARLY>(item, table, tile), tile, live};
  }

  DEVICE void start(const AttentionParams& p, const Source& source, bool is_keys, u32 landing) {
    if (is_keys) {
      copy<ceil_div(HEAD_DIM, PANEL_WIDTH)>(source, p.k_map, KeyTile{landing});
    } else {
      copy<ceil_div(V_DIM, PANEL_WIDTH)>(source, p.v_map, KeyTile{landing});
    }
  }

  DEVICE void start_nothing() {}

  DEVICE void await_oldest() {
    oldest.wait_until_full();
    oldest.advance();
  }

  template <int TILE_ROWS>
  DEVICE static void prepare([[maybe_unused]] Tile<TILE_ROWS> operand, u32 staged, bool is_keys, int, u32 live) {
    if ((SHARED_KV || !is_keys) && live != ALL_LANES) clear_dead_rows(KeyTile{staged}, live);
    if constexpr (WIDENED) {
      if (is_keys) {
        widen_rows<OperandType, HEAD_DIM>(KeyTile{staged}, operand);
      } else {
        widen_rows<ValueType, V_DIM>(KeyTile{staged}, operand);
      }
    }
  }

 private:
  using Landings = Ring<LOOKAHEAD, KEYS, 0>;

  // Their barriers follow the staging slots.
  DEVICE static Landings landings() {
    const u32 barriers = shared_address(shared().scratch) + LOOKAHEAD * TEAMS * TEAM_SLOT_BYTES;
    return {0, barriers + warp_index() * LOOKAHEAD * static_cast<u32>(sizeof(StageBarriers))};
  }

  template <int PANELS>
  DEVICE void copy(const Source& source, const TensorMap& map, KeyTile landing) {
    if (threadIdx.x % 32 == 0) mbarrier_arrive_expecting(newest.full(), PANELS * WARP_KEYS * PANEL_WIDTH);
    copy_boxes<PANELS>(source.boxes, map, landing, newest.full());
    newest.advance();
  }

  // A box brings its dead keys too, and a weight of 0 would not cancel a NaN among them.
  DEVICE static void clear_dead_rows(KeyTile values, u32 live) {
    const int lane = threadIdx.x % 32;
    ROLLED for (int byte = 0; byte < V_DIM && !(live >> lane & 1); byte += 16) {
      store_shared(values.at(threadIdx.x / 32 * WARP_KEYS + lane, byte), Vector<u32, 4>{});
    }
    fence_async_proxy();
    __syncwarp();
  }

  Landings newest = landings(), oldest = newest;
};
