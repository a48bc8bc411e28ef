// Memory is mostly idle while the previous kernel ends, so some threads bring the block's first keys to the L2 cache.
#pragma once
#include "attention/item.cuh"
#include FORMAT
#include WALK

template <int CHANNELS> DEVICE void prefetch_row(const CacheView& cache, u32 page, int row, int head) {
  if (page >= cache.pages) return;
  const char* codes = address(cache, page, row, head);
  UNROLL for (int byte = 0; byte < Format::code_bytes(CHANNELS); byte += 128) prefetch(codes + byte);
}

DEVICE void prefetch_keys(const AttentionParams& p, const WorkItem& item, int thread, int threads) {
  if (p.beside) return;
  ROLLED for (int i = thread; i < PREFETCH_KEYS; i += threads) {
    Walk walk = Walk::over(p, item);
    walk.advance(i / KEYS);
    if (walk.done() || !walk.step().is_live(item, i % KEYS)) continue;
    const int key = walk.step().key(i % KEYS), row = row_in_page(item.request, key);
    int page = page_of<true>(p.batch.k_table, item.request, key);
    prefetch_row<HEAD_DIM>(p.k, page, row, cache_head(item));
    if constexpr (!SHARED_KV) {
      if (has_own_v_table(p.batch)) page = page_of<true>(p.batch.v_table, item.request, key);
      prefetch_row<V_DIM>(p.v, page, row, cache_head(item));
    }
  }
}
