// Loads quantised keys where staging slots would leave room for only half a tile. A key's stored row lands in its own
// row of the operand tile, and its team widens it there.
#pragma once
#include "attention/paging.cuh"
#include "hopper/handover.cuh"

static_assert(TEAM_KEYS == 4 && HEAD_DIM % (8 * PIECE) == 0);

// Where a part of a stored row starts within a row of the tile.
struct PlaceInRow {
  u32 row_start, offset;

  DEVICE u32 at(u32 byte) const {
    return (row_start ^ (offset + byte) % PANEL_WIDTH) + (offset + byte) / PANEL_WIDTH * KeyTile::PANEL_BYTES;
  }
};

template <class T> DEVICE T load_nth(PlaceInRow from, int n) { return load_shared<T>(from.at(n * sizeof(T))); }

// A team's rows of a tile. A key lands as its tail, its codes and its scales.
struct TeamRows {
  static constexpr int CODE_BYTES = Format::code_bytes(HEAD_DIM), SCALE_BYTES = Format::scale_bytes(HEAD_DIM);
  static constexpr int SCALES_START = 2 * TAIL + round_up(CODE_BYTES, 16), PANELS = HEAD_DIM / PIECE / 8;
  static_assert(SCALES_START + SCALE_BYTES <= PANELS * PANEL_WIDTH);
  KeyTile tile;

  DEVICE StoredRow<PlaceInRow> stored(int key) const {
    const u32 start = tile.at(team() * TEAM_KEYS + key, 0);
    return {{start, 2 * TAIL}, {start, SCALES_START}, {start, 0}};
  }

  DEVICE void fetch(const AttentionParams& p, const TileSource& source) const {
    gather<CODE_BYTES>(source, p.k, [&](int key, int byte) { return stored(key).codes.at(byte); });
    gather<SCALE_BYTES>(source, p.k_block_scales, [&](int key, int byte) { return stored(key).scales.at(byte); });
    if constexpr (TAIL > 0) {
      gather<2 * TAIL>(source, p.k_tail, [&](int key, int byte) { return stored(key).tail.at(byte); });
    }
  }

  // Dead keys have landed as zeros. Two keys at a time fit the registers, and the instruction cache.
  DEVICE void widen() const {
    ROLLED for (int first = 0; first < TEAM_KEYS; first += 2) {
      Format::Stored pieces[2][PANELS];
      UNROLL for (int key = 0; key < 2; ++key) {
        UNROLL for (int i = 0; i < PANELS; ++i) {
          pieces[key][i] = Format::read(stored(first + key), 8 * i + team_member());
        }
      }
      __syncwarp();
      UNROLL for (int key = 0; key < 2; ++key) {
        const u32 to = tile.at(team() * TEAM_KEYS + first + key, 16 * team_member());
        UNROLL for (int i = 0; i < PANELS; ++i) {
          store_shared(to + i * KeyTile::PANEL_BYTES, Format::widen<OperandType>(pieces[key][i]));
        }
      }
    }
  }
};

// Brings a team's keys to the L2 cache, with two members for each. Rows need not start at a line, so this asks for
// their last bytes too.
DEVICE void ask_for_keys(const AttentionParams& p, const TileSource& source) {
  const int key = team_member() % TEAM_KEYS;
  const auto of_run = [&](int x) { return RUN_KEYS == 1 ? x : __shfl_sync(ALL_LANES, x, key / RUN_KEYS, 8); };
  const u32 page = of_run(source.page), row = of_run(source.row) + key % RUN_KEYS;
  const u32 head = KV_HEADS == 1 ? 0 : source.head;
  if ((source.live >> key & 1) == 0 || page >= p.k.pages) return;
  const auto in = [&](const View& view) {  // unsigned, as signs would double the instructions
    return view.data + page * view.outer + row * view.row + head * view.head;
  };
  const bool second = team_member() >= TEAM_KEYS;
  UNROLL for (int byte = 0; byte < TeamRows::CODE_BYTES + 127; byte += 256) {
    prefetch(in(p.k) + min(byte + 128 * second, TeamRows::CODE_BYTES - 1));
  }
  prefetch(in(p.k_block_scales));
  if constexpr (TAIL > 0) prefetch(in(p.k_tail) + (second ? 2 * TAIL - 1 : 0));
}

struct Loader {
  static constexpr int ARRIVALS = LOADERS / 32;    // at a stage's barrier, when it is full
  static constexpr bool FENCES = false;            // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0
  using Source = TileSource;

  const AttentionParams& p;
  KeyRing keys = key_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {}

  DEVICE void open_item() { sender.send(p); }

  // Nothing hides the latency of the copies, so the next tile starts its way to the L2 cache now.
  DEVICE void load_keys(const Source& source, const Source& next) {
    const TeamRows rows{keys.tile()};
    keys.wait_until_empty();
    rows.fetch(p, source);
    commit_copies();
    ask_for_keys(p, next);
    wait_for_copies<0>();
    __syncwarp();
    rows.widen();
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(keys.full());
    keys.advance();
  }

  DEVICE void drain() {}
};
