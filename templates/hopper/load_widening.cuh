// Loads quantised keys through the producer's registers, where staging slots would leave room for only half a tile.
// A team widens one of its keys while the next is in flight, and the next tile is on its way to the L2 cache.
#pragma once
#include "attention/paging.cuh"
#include "hopper/handover.cuh"
#include "ptx/wgmma.cuh"

static_assert(TEAM_KEYS == 4 && HEAD_DIM % (8 * PIECE) == 0);

// Where a team's keys of one tile are. Members i and i + 4 both know key i.
struct TeamRows {
  CacheRow own;
  u32 live;  // a bit for each key

  DEVICE static TeamRows of(const AttentionParams& p, const TileSource& source) {
    const int key = team_member() % TEAM_KEYS;
    const auto of_run = [&](int x) { return RUN_KEYS == 1 ? x : __shfl_sync(ALL_LANES, x, key / RUN_KEYS, 8); };
    const u32 page = of_run(source.page), row = of_run(source.row) + key % RUN_KEYS;
    const u32 head = KV_HEADS == 1 ? 0 : source.head;
    const auto in = [&](const View& view) {  // unsigned, as signs would double the instructions
      return view.data + page * view.outer + row * view.row + head * view.head;
    };
    return {{in(p.k), in(p.k_block_scales), in(p.k_tail)}, __all_sync(ALL_LANES, page < p.k.pages) ? source.live : 0};
  }

  DEVICE CacheRow row(int key) const {
    const auto shared_out = [&](char* x) {
      return reinterpret_cast<char*>(__shfl_sync(ALL_LANES, reinterpret_cast<u64>(x), key, 8));
    };
    return {shared_out(own.codes), shared_out(own.scales), TAIL > 0 ? shared_out(own.tail) : nullptr};
  }

  // Rows need not start at a line, so this asks for their last bytes too.
  DEVICE void ask_for_lines() const {
    if ((live >> team_member() % TEAM_KEYS & 1) == 0) return;
    constexpr int BYTES = Format::code_bytes(HEAD_DIM);
    const bool second = team_member() >= TEAM_KEYS;
    UNROLL for (int byte = 0; byte < BYTES + 127; byte += 256)
        prefetch(own.codes + min(byte + 128 * second, BYTES - 1));
    prefetch(own.scales);
    if constexpr (TAIL > 0) prefetch(own.tail + (second ? 2 * TAIL - 1 : 0));
  }
};

// A thread's pieces of one key: one of each panel.
struct HeldKey {
  static constexpr int PANELS = HEAD_DIM / PIECE / 8;
  Format::Stored pieces[PANELS];
  bool live;

  DEVICE void fetch(const TeamRows& rows, int key) {
    const CacheRow from = rows.row(key);
    live = rows.live >> key & 1;
    if (!live) return;
    UNROLL for (int i = 0; i < PANELS; ++i) pieces[i] = Format::read(from, 8 * i + team_member());
  }

  // A warp has few counters for its loads, so a wait after another key's loads have started would wait for those too.
  DEVICE void await() const {
    u32 all = 0;
    UNROLL for (const auto& piece : pieces) all += Format::trace(piece);
    work_out(__uint_as_float(all));
  }

  DEVICE void widen_into(KeyTile tile, int key) const {
    const u32 to = tile.at(team() * TEAM_KEYS + key, 16 * team_member());
    if (live) {
      UNROLL for (int i = 0; i < PANELS; ++i) {
        store_shared(to + i * KeyTile::PANEL_BYTES, Format::widen<OperandType>(pieces[i]));
      }
    } else {
      UNROLL for (int i = 0; i < PANELS; ++i) store_shared(to + i * KeyTile::PANEL_BYTES, Vector<u32, 4>{});
    }
  }
};

struct Loader {
  static constexpr int ARRIVALS = LOADERS / 32;    // at a stage's barrier, when it is full
  static constexpr bool FENCES = false;            // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0
  using Source = TileSource;

  const AttentionParams& p;
  KeyRing keys = key_ring();
  ItemSender sender;
  TeamRows rows;
  HeldKey held[2];

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {}

  DEVICE void open_item() { sender.send(p); }

  DEVICE void start_with(const Source& first) {
    turn_to(first);
    UNROLL for (int key = 0; key < 2; ++key) held[key].fetch(rows, key);
    held[0].await();
  }

  // Loads the tile that the last call, of this or of `start_with`, has named.
  DEVICE void load_keys_before(const Source& next) {
    keys.wait_until_empty();
    UNROLL for (int key = 0; key < TEAM_KEYS; ++key) {
      held[key % 2].widen_into(keys.tile(), key);
      if (key == TEAM_KEYS - 1) {
        __syncwarp();
        if (threadIdx.x % 32 == 0) mbarrier_arrive(keys.full());
      }
      held[(key + 1) % 2].await();
      held[key % 2].fetch(rows, (key + 2) % TEAM_KEYS);
      if (key == 1) turn_to(next);
    }
    keys.advance();
  }

  DEVICE void drain() {}

  DEVICE void turn_to(const Source& source) {
    rows = TeamRows::of(p, source);
    rows.ask_for_lines();
  }
};
