// Loads K and V from their copy.
#pragma once
#include "hopper/copy_source.cuh"
#include "hopper/handover.cuh"

struct Loader {
  static constexpr int ARRIVALS = 1;               // at a stage's barrier, when it is full
  static constexpr bool FENCES = true;             // whether a full stage is ready for wgmma
  static constexpr bool LEAVES_DEAD_KEYS = false;  // whether they can be other than 0

  struct Source {
    int page;  // each tile of the copy counts as one

    template <bool EARLY = false> DEVICE static Source find(const WorkItem& item, const Step& step, const int*) {
      return {place_in_copy(item, step)};
    }
  };

  const AttentionParams& p;
  KeyRing keys = key_ring(), values = value_ring();
  ItemSender sender;

  DEVICE explicit Loader(const AttentionParams& params) : p(params) {}

  DEVICE void open_item() { sender.send(p); }
  DEVICE void load_keys(const Source& source) { load_copied<true>(p, source.page, keys); }
  DEVICE void load_values(const Source& source) { load_copied<false>(p, source.page, values); }

  DEVICE void drain() {}
};
