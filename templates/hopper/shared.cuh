// Shared memory, and the rings through which the producer feeds the consumers.
#pragma once
#include "attention/draw.cuh"
#include "attention/tile.cuh"
#include "ptx/barrier.cuh"

// Named barriers. TURN is the first of one for each consumer group.
constexpr int ITEM_DRAWN = 1, VALUES_CLEARED = 2, TURN = 3;

struct StageBarriers {
  u64 full;   // the producer has filled the buffer
  u64 empty;  // every warp that reads it has finished
};

struct Shared {
  u8 queries[QUERY_STAGES][QUERY_BYTES];
  u8 keys_and_values[STAGES][KEY_BYTES + VALUE_BYTES];
  u8 scratch[SCRATCH_BYTES];  // staging slots or widened values, then what the consumers keep
  Mailbox<16> mailbox;        // more items than can be between being drawn and being written
  StageBarriers query_barriers[QUERY_STAGES], key_barriers[STAGES], value_barriers[STAGES];
  StageBarriers exchange_barriers[2];  // between two groups that share their rows
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

DEVICE Shared& shared() { return shared_memory<Shared>(); }

template <class T> DEVICE T& consumer_scratch() {
  return *reinterpret_cast<T*>(shared().scratch + SCRATCH_BYTES - sizeof(T));
}

// One thread's position in a ring.
template <int DEPTH, int TILE_ROWS, int STRIDE> struct Ring {
  u32 buffers, barriers;
  int stage = 0, phase = 0;

  DEVICE Tile<TILE_ROWS> tile() const { return {buffers + stage * STRIDE}; }
  DEVICE u32 full() const { return barriers + stage * sizeof(StageBarriers); }
  DEVICE u32 empty() const { return full() + sizeof(u64); }

  DEVICE void wait_until_full() const { mbarrier_wait(full(), phase); }
  DEVICE void wait_until_empty() const { mbarrier_wait(empty(), phase ^ 1); }
  DEVICE void wait_for_last_round() const { mbarrier_wait(full(), phase ^ 1); }  // of a ring that one warp fills itself

  DEVICE void advance() {
    if (++stage == DEPTH) stage = 0, phase ^= 1;
  }

  // A consumer warp hands the buffer back.
  DEVICE void release() {
    if (threadIdx.x % 32 == 0) mbarrier_arrive(empty());
    advance();
  }

  // The same where lanes have read the buffer themselves: each arrives, which racecheck can follow.
  DEVICE void release_from_every_lane() {
    mbarrier_arrive(empty());
    advance();
  }

  DEVICE void initialise(int fill_arrivals, int release_arrivals) {
    for (int i = 0; i < DEPTH; ++i, advance()) {
      mbarrier_init(full(), fill_arrivals);
      mbarrier_init(empty(), release_arrivals);
    }
  }
};

using QueryRing = Ring<QUERY_STAGES, ROWS, QUERY_BYTES>;
using KeyRing = Ring<STAGES, KEYS, KEY_BYTES + VALUE_BYTES>;
using PartRing = Ring<PARTS, KEYS, KEYS / PARTS * PANEL_WIDTH>;  // over the rows of one tile
using ExchangeRing = Ring<PARTS, ROWS, 0>;

DEVICE QueryRing query_ring() { return {shared_address(shared().queries), shared_address(shared().query_barriers)}; }

DEVICE KeyRing key_ring() { return {shared_address(shared().keys_and_values), shared_address(shared().key_barriers)}; }

DEVICE KeyRing value_ring() {
  return {shared_address(shared().keys_and_values) + KEY_BYTES, shared_address(shared().value_barriers)};
}

DEVICE PartRing part_ring() { return {shared_address(shared().scratch), shared_address(shared().value_barriers)}; }

DEVICE ExchangeRing exchange_ring() { return {0, shared_address(shared().exchange_barriers)}; }
