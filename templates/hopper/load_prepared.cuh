// Loads K and V that must be widened, rotated or transposed first. The producer does that, while LOOKAHEAD later tiles
// are in flight, so the consumers run the same loop as for a plain cache.
#pragma once
#include "hopper/fetch_boxes.cuh"   // if TMA_FETCHER
#include "hopper/fetch_gather.cuh"  // if !TMA_FETCHER
#include "hopper/handover.cuh"
#include "hopper/transpose.cuh"  // if FP8_PRODUCTS

struct Loader {
  static constexpr int ARRIVALS = LOADERS / 32;
  using Source = Fetcher::Source;

  // A tile whose copies have been started.
  struct Job {
    u32 tile : 29;
    u32 exists : 1;
    u32 is_keys : 1;
    u32 opens_item : 1;
    u32 live;  // the source's bit for each key
  };

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();                  // where the oldest job ends up
  KeyRing landing_keys = key_ring(), landing_values = value_ring();  // where a new one lands, unless it is staged
  ItemSender sender;
  Fetcher fetcher;
  Job queue[LOOKAHEAD] = {};
  int slot = 0;
  bool opens_item = false;

  DEVICE explicit Loader(const AttentionParams& params) : p(params), fetcher(params) {}

  template <bool EARLY = false>
  DEVICE static Source find(const WorkItem& item, const int* table, int tile) {
    return Fetcher::find<EARLY>(item, table, tile);
  }

  // The item follows its first tile, because the consumers may need the tiles in flight before they can take it.
  DEVICE void open_item() { opens_item = true; }
  DEVICE void load_keys(const Source& source) { submit(source, true, landing_keys); }
  DEVICE void load_values(const Source& source) { submit(source, false, landing_values); }

  DEVICE void drain() {
    ROLLED for (int i = 0; i < LOOKAHEAD; ++i) {
      finish_oldest();
      fetcher.start_nothing();
      push({});
    }
  }

  DEVICE static constexpr bool is_staged(bool is_keys) { return WIDENED || (FP8_PRODUCTS && !is_keys); }

  // The oldest job and the next one use the same slot.
  DEVICE u32 staging_slot() const { return shared_address(shared().scratch) + slot * TEAMS * TEAM_SLOT_BYTES; }

  DEVICE void submit(const Source& source, bool is_keys, KeyRing& landing) {
    finish_oldest();
    if (!is_staged(is_keys)) landing.wait_until_empty();
    fetcher.start(p, source, is_keys, is_staged(is_keys) ? staging_slot() : landing.tile().base);
    landing.advance();
    push({static_cast<u32>(source.tile), true, is_keys, opens_item, source.live});
    opens_item = false;
  }

  DEVICE void push(Job job) {
    UNROLL for (int i = 0; i + 1 < LOOKAHEAD; ++i) queue[i] = queue[i + 1];
    queue[LOOKAHEAD - 1] = job;
    if (++slot == LOOKAHEAD) slot = 0;
  }

  DEVICE void finish_oldest() {
    const Job job = queue[0];
    if (!job.exists) return;
    fetcher.await_oldest();
    if (SHARED_KV || job.is_keys) {
      publish(keys, true, job);
      if (job.opens_item) sender.send(p);
    } else {
      publish(values, false, job);
    }
  }

  template <class AnyRing>
  DEVICE void publish(AnyRing& ring, bool is_keys, Job job) const {
    if (is_staged(is_keys)) ring.wait_until_empty();
    Fetcher::prepare(ring.tile(), staging_slot(), is_keys, job.tile, job.live);
    if constexpr (FP8_PRODUCTS) {
      if (!is_keys) transpose_values(KeyTile{staging_slot()}, ring.tile());
      if (!is_keys || !TMA_FETCHER) fence_async_proxy();  // with other products the consumers have the time for it
    }
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(ring.full());
    ring.advance();
  }
};
