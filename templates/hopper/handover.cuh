// An item passes from the producer to the consumers together with its queries.
#pragma once
#include "attention/queries.cuh"
#include "hopper/shared.cuh"

struct ItemSender {
  QueryRing ring = query_ring();
  u32 sent = 0;

  // Sends the next item of the mailbox.
  DEVICE void send(const AttentionParams& p) {
    ring.wait_until_empty();
    load_queries(p, shared().mailbox[sent++], ring.tile());
    if constexpr (QUERIES_IN_FLIGHT) {
      mbarrier_arrive_after_copies(ring.full());
    } else {
      fence_async_proxy();
      mbarrier_arrive(ring.full());
    }
    ring.advance();
  }

  // Sends the item that says that the work has run out.
  DEVICE void close() {
    ring.wait_until_empty();
    mbarrier_arrive(ring.full());
  }
};

struct ItemReceiver {
  QueryRing ring = query_ring();
  u32 received = 0;

  // The queries stay in `ring.tile()` until `ring.release()`.
  DEVICE const WorkItem* receive() {
    ring.wait_until_full();
    if constexpr (QUERIES_IN_FLIGHT && !QUERIES_IN_REGISTERS) fence_async_proxy();
    return &shared().mailbox[received++];
  }
};
