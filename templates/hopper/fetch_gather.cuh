// Fetches tiles for the preparing loader with cp.async, from any cache.
#pragma once
#include "attention/prepare.cuh"

struct Fetcher {
  using Source = TileSource;

  DEVICE explicit Fetcher(const AttentionParams&) {}

  template <bool EARLY>
  DEVICE static Source find(const WorkItem& item, const int* table, int tile) {
    return locate<EARLY>(item, table, tile);
  }

  DEVICE void start(const AttentionParams& p, const Source& source, bool is_keys, u32 landing) {
    fetch_tile(p, source, is_keys, landing);
    commit_copies();
  }

  DEVICE void start_nothing() { commit_copies(); }

  DEVICE void await_oldest() { wait_for_copies<LOOKAHEAD - 1>(); }

  // Dead keys have landed as zeros.
  DEVICE static void prepare(KeyTile operand, u32 staged, bool is_keys, int tile, u32) {
    prepare_tile(operand, staged, is_keys, tile);
  }
};
