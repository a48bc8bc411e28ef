// Loads K and V with TMA, straight into their operand tiles.
#pragma once
#include "hopper/boxes.cuh"
#include "hopper/handover.cuh"

struct Loader {
  static constexpr int ARRIVALS = 1;              // at a stage's barrier, when it is full
  static constexpr bool FENCES = true;            // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = true;  // whether they can be other than 0
  using Source = BoxSource;

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) { prefetch_maps(p); }

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) { load_boxes<HEAD_DIM>(source, p.k_map, keys); }
  DEVICE void load_values(const Source& source) { load_boxes<V_DIM>(source, p.v_map, values); }

  DEVICE void drain() {}
};
