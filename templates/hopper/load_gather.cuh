// Loads K and V with cp.async, for pages that are too small or too odd for TMA.
#pragma once
#include "attention/paging.cuh"
#include "hopper/handover.cuh"

struct Loader {
  static constexpr int ARRIVALS = LOADERS;         // at a stage's barrier, when it is full
  static constexpr bool FENCES = false;            // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0
  using Source = TileSource;

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {}

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) { copy(source, true, keys); }
  DEVICE void load_values(const Source& source) { copy(source, false, values); }

  DEVICE void drain() {
    commit_copies();
    wait_for_copies<0>();
  }

  DEVICE void copy(const Source& source, bool is_keys, KeyRing& ring) const {
    ring.wait_until_empty();
    gather_operand(p, source, is_keys, ring.tile());
    mbarrier_arrive_after_copies(ring.full());
    ring.advance();
  }
};
