// Gathering a tile of K or V with cp.async, from pages of any size.
#pragma once
#include "attention/item.cuh"
#include "attention/tile.cuh"
#include "ptx/copy.cuh"
#include FORMAT
#include WALK

constexpr int TEAM_KEYS = KEYS / TEAMS;
constexpr int RUN_KEYS = gcd(gcd(PAGE_SIZE, Step::ALIGNED_RUN), TEAM_KEYS);  // adjacent keys that always share a page
constexpr int RUNS = TEAM_KEYS / RUN_KEYS;
static_assert(KEYS % TEAMS == 0 && RUNS <= 8, "each member of a team looks up one run");

// A bit for each of a team's keys.
struct TeamBits {
  static constexpr int COUNT = TEAM_KEYS;
  DEVICE static int index_of_bit(int bit) { return bit; }
  DEVICE static u32 below(int bound) { return ~(~0u << max(0, min(bound, COUNT))); }
};

// Where a team's keys of one tile are. Finding this ahead of the copy hides the table's latency.
struct TileSource {
  int first_key;
  int head;
  int page, row;  // where this member's run starts
  u32 live;       // a bit for each key; dead ones are not read, and neither are their table entries

  DEVICE static int run_start() { return team_member() % RUNS * RUN_KEYS; }
  DEVICE static int own_index() { return team() * TEAM_KEYS + run_start(); }

  template <bool EARLY = false>
  DEVICE static TileSource find(const WorkItem& item, const Step& step, const int* table) {
    return find<EARLY>(item, step, table, step.key(own_index()));
  }

  // The same, given the key with which this member's run starts.
  template <bool EARLY = false>
  DEVICE static TileSource find(const WorkItem& item, const Step& step, const int* table, int key) {
    const u32 live = step.held_by<TeamBits>(item.live, team() * TEAM_KEYS);
    const bool run_lives = (live >> run_start()) % (1u << RUN_KEYS) != 0;
    const int page = run_lives ? page_of<EARLY>(table, item.request, key) : 0;
    return {step.key(0), cache_head(item), page, row_in_page(item.request, key), live};
  }
};

// Starts the copies of a team's keys: BYTES of each, then zeros up to PADDED. Dead keys become zeros, and so do all
// of the warp's if one of their pages lies outside the cache.
// `place(key in the team, byte)` is where a byte goes.
template <int BYTES, int PADDED = BYTES, class Place>
DEVICE void gather(const TileSource& source, const CacheView& cache, Place place) {
  constexpr int WIDTH = BYTES % 4 == 0 ? gcd(BYTES, ROW_ALIGNMENT) : 1;  // of one copy
  constexpr int COPIES = PADDED / WIDTH;
  constexpr int AT_ONCE = gcd(COPIES <= 2 ? 8 / COPIES : COPIES <= 4 ? 2 : 1, RUN_KEYS);  // narrow rows share a copy
  constexpr int ROW_MEMBERS = 8 / AT_ONCE;
  const int own_key = team_member() / ROW_MEMBERS, own_byte = team_member() % ROW_MEMBERS * WIDTH;
  const u64 own_run = reinterpret_cast<u64>(address(cache, source.page, source.row, source.head));
  const u32 live_keys = __all_sync(ALL_LANES, static_cast<u32>(source.page) < cache.pages) ? source.live >> own_key : 0;

  UNROLL for (int run = 0; run < RUNS; ++run) {
    const char* from = reinterpret_cast<const char*>(RUNS == 1 ? own_run : __shfl_sync(ALL_LANES, own_run, run, 8));
    from += own_key * cache.row + own_byte;
    UNROLL for (int key = run * RUN_KEYS; key < (run + 1) * RUN_KEYS; key += AT_ONCE, from += AT_ONCE * cache.row) {
      UNROLL for (int first = 0; first < PADDED; first += ROW_MEMBERS * WIDTH) {
        const int byte = first + own_byte;
        const bool live = (live_keys >> key & 1) && byte < BYTES;
        if (byte >= PADDED) continue;
        if constexpr (WIDTH == 16) {
          copy_async(place(key + own_key, byte), from + first, live);
        } else if constexpr (WIDTH > 1) {
          copy_async_narrow<WIDTH>(place(key + own_key, byte), from + first, live);
        } else {
          store_shared<char>(place(key + own_key, byte), live ? load(from + first) : 0);
        }
      }
    }
  }
}

// Where a member has the same 16 bytes of every panel, each of its places is one XOR away from the first. A gather's
// instructions compete with the softmax, so this is worth 8% of prefill on small pages.
template <int BYTES, int PADDED = BYTES>
DEVICE void gather_tile(const TileSource& source, const CacheView& cache, KeyTile tile) {
  constexpr bool REGULAR = BYTES > 64 && (TEAM_KEYS & (TEAM_KEYS - 1)) == 0;
  const u32 first = afresh(tile.at(team() * TEAM_KEYS, 16 * team_member()));
  gather<BYTES, PADDED>(source, cache, [&](int key, int byte) {
    if (!REGULAR) return tile.at(team() * TEAM_KEYS + key, byte);
    return (first ^ key % 8 * 16) + key * PANEL_WIDTH + byte / PANEL_WIDTH * KeyTile::PANEL_BYTES;
  });
}

// Gathers K or V, stored as the products take it, straight into its operand tile.
DEVICE void gather_operand(const AttentionParams& p, const TileSource& source, bool is_keys, KeyTile tile) {
  if (is_keys) {
    gather_tile<Format::code_bytes(HEAD_DIM), 32 * QK_SLICES>(source, p.k, tile);
  } else {
    gather_tile<Format::code_bytes(V_DIM)>(source, p.v, tile);
  }
}
