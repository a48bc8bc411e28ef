// Loads K and V that must be widened, rotated or transposed first. The producer does that, while LOOKAHEAD later tiles
// are in flight, so the consumers run the same loop as for a plain cache.
#pragma once
#include "hopper/handover.cuh"
#include "hopper/slots.cuh"
#include "hopper/transpose.cuh"
#include FETCHER

struct Loader {
  static constexpr int ARRIVALS = LOADERS / 32;    // at a stage's barrier, when it is full
  static constexpr bool FENCES = FP8_PRODUCTS;     // with other products, the consumers have the time for it
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0
  using Source = Fetcher::Source;

  // A tile whose copies have been started.
  struct Job {
    u32 first_key : 29;
    u32 exists : 1;
    u32 is_keys : 1;
    u32 opens_item : 1;
    u32 live;  // the source's bit for each key
  };

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();                  // where the oldest job ends up
  KeyRing landing_keys = key_ring(), landing_values = value_ring();  // where a new one lands, unless it is staged
  ItemSender sender;
  Job queue[LOOKAHEAD] = {};
  SlotRing slots = slot_ring();  // the oldest job and the next one have the same place in it
  bool opens_item = false;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) { Fetcher::set_up(p, slots); }

  // The item follows its first tile, because the consumers may need the tiles in flight before they can take it.
  DEVICE void open_item() { opens_item = true; }
  DEVICE void load_keys(const Source& source) { submit(source, true, landing_keys); }
  DEVICE void load_values(const Source& source) { submit(source, false, landing_values); }

  DEVICE void drain() {
    ROLLED for (int i = 0; i < LOOKAHEAD; ++i) {
      finish_oldest();
      Fetcher::start_nothing();
      push({});
    }
  }

  DEVICE static constexpr bool is_staged(bool is_keys) { return WIDENED || (FP8_PRODUCTS && !is_keys); }

  DEVICE void submit(const Source& source, bool is_keys, KeyRing& landing) {
    finish_oldest();
    if (!is_staged(is_keys)) landing.wait_until_empty();
    Fetcher::start(p, source, is_keys, is_staged(is_keys) ? slots.tile() : landing.tile(), slots);
    landing.advance();
    push({static_cast<u32>(source.first_key), true, is_keys, opens_item, source.live});
    opens_item = false;
  }

  DEVICE void push(Job job) {
    UNROLL for (int i = 0; i + 1 < LOOKAHEAD; ++i) queue[i] = queue[i + 1];
    queue[LOOKAHEAD - 1] = job;
    slots.advance();
  }

  DEVICE void finish_oldest() {
    const Job job = queue[0];
    if (!job.exists) return;
    Fetcher::await_oldest(slots);
    if (SHARED_KV || job.is_keys) {
      publish(keys, true, job);
      if (job.opens_item) sender.send(p);
    } else {
      publish(values, false, job);
    }
  }

  DEVICE void publish(KeyRing& ring, bool is_keys, Job job) const {
    if (is_staged(is_keys)) ring.wait_until_empty();
    Fetcher::prepare(ring.tile(), slots.tile(), is_keys, job.first_key, job.live);
    if constexpr (FP8_PRODUCTS) {
      if (!is_keys) transpose_values(slots.tile(), {ring.tile().base});
      if (!is_keys || !TMA_FETCHER) fence_async_proxy();
    }
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(ring.full());
    ring.advance();
  }
};
