// Fetches tiles for the preparing loader with cp.async, from any cache.
#pragma once
#include "attention/prepare.cuh"
#include "hopper/slots.cuh"

struct Fetcher {
  using Source = TileSource;

  DEVICE static void set_up(const AttentionParams&, SlotRing) {}

  DEVICE static void start(const AttentionParams& p, const Source& source, bool is_keys, KeyTile landing,
                           const SlotRing&) {
    fetch_tile(p, source, is_keys, landing.base);
    commit_copies();
  }

  DEVICE static void start_nothing() { commit_copies(); }

  DEVICE static void await_oldest(const SlotRing&) { wait_for_copies<LOOKAHEAD - 1>(); }

  // Dead keys have landed as zeros.
  DEVICE static void prepare(KeyTile operand, KeyTile staged, bool is_keys, int first_key, u32) {
    prepare_tile(operand, staged.base, is_keys, first_key);
  }
};
