// The ring of staging slots, in which tiles land that are to be prepared.
#pragma once
#include "hopper/shared.cuh"

constexpr int SLOT_BYTES = TEAMS * TEAM_SLOT_BYTES;
using SlotRing = Ring<LOOKAHEAD, KEYS, SLOT_BYTES>;

// A warp that fetches with TMA has barriers of its own, which follow the slots.
DEVICE SlotRing slot_ring() {
  const u32 slots = shared_address(shared().scratch);
  return {slots, slots + LOOKAHEAD * (SLOT_BYTES + warp_index() * static_cast<u32>(sizeof(StageBarriers)))};
}
