// A persistent block: LOADERS threads produce tiles, and groups of 128 consume them.
#include PRODUCER
#include CONSUMER

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    KERNEL_NAME(const __grid_constant__ AttentionParams p) {
  const int warp = warp_index();
  if (warp == 0) draw_first_item(p, shared().mailbox);
  if (threadIdx.x == 32) {
    constexpr int CONSUMER_WARPS = (THREADS - LOADERS) / 32, SCORE_WARPS = ROWS / 16;
    query_ring().initialise(LOADERS, CONSUMER_WARPS * (QUERIES_IN_REGISTERS ? 32 : 1));
    if constexpr (WIDENS_VALUES) {
      key_ring().initialise(Loader::ARRIVALS, SCORE_WARPS + LOADERS / 32);
    } else if constexpr (SHARED_KV) {
      key_ring().initialise(Loader::ARRIVALS, CONSUMER_WARPS);
    } else {
      key_ring().initialise(Loader::ARRIVALS, SCORE_WARPS);
    }
    if constexpr (WIDENS_VALUES) {
      part_ring().initialise(LOADERS / 32, CONSUMER_WARPS);
    } else {
      value_ring().initialise(Loader::ARRIVALS, CONSUMER_WARPS);
    }
    if constexpr (WIDE) exchange_ring().initialise(128, 128);
    fence_async_proxy();
  }
  __syncthreads();
  if (CLEARS_EMPTY_ITEMS && !exists(shared().mailbox[0])) clear_empty_items_from(p, warp, 0);
  if (!exists(shared().mailbox[0])) return pass_idle(p);

  if (warp < LOADERS / 32) {
    if constexpr (CONSUMER_REGISTERS > 0) shrink_registers<PRODUCER_REGISTERS>();
    produce(p, warp);
  } else {
    if constexpr (CONSUMER_REGISTERS > 0) grow_registers<CONSUMER_REGISTERS>();
    if constexpr (PREFETCH_KEYS > 0) prefetch_keys(p, shared().mailbox[0], threadIdx.x - LOADERS, THREADS - LOADERS);
    Consumer(p, warp - LOADERS / 32).run();
  }
}
