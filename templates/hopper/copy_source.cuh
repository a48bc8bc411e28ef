// Loading a tile from the workspace, where `copy` has left it as the products take it.
#pragma once
#include "hopper/shared.cuh"
#include "keys/copied.cuh"
#include "ptx/tma.cuh"

// Fills the ring's next tile with K or V.
template <bool IS_KEYS> DEVICE void load_copied(const AttentionParams& p, int place, KeyRing& ring) {
  constexpr int OFFSET = IS_KEYS ? 0 : COPIED_KEY_BYTES, BYTES = IS_KEYS ? KEY_BYTES : VALUE_BYTES;
  if (warp_index() > 0) return;
  ring.wait_until_empty();
  if (elected()) {
    mbarrier_arrive_expecting(ring.full(), BYTES);
    bulk_load(ring.tile().base, p.copy + i64{place} * (COPIED_KEY_BYTES + VALUE_BYTES) + OFFSET, BYTES, ring.full());
  }
  __syncwarp();
  ring.advance();
}
