// From a row of a ragged tensor to its request, and from a request's key to its place in the cache.
#pragma once
#include "cache/params.h"
#include "cache/warp.cuh"
#include "common/request.cuh"
#include "formats/row.cuh"

DEVICE int index_at(const IndexArray& array, int i) { return load(array.data + i * array.stride); }

// The compiler would rather move a load down to its first use, behind the look-ups. It moves none past this.
DEVICE void issue_loads_now() { __syncwarp(); }

struct Owner {
  bool found;
  Request request;  // `q_start` and `q_len` are its range of the offsets
};

// The live request whose range of `offsets` holds `row`. The lanes of a group each probe one request, so a round of
// loads narrows the search LANES-fold, and the last round fetches the candidates' lengths along with their offsets.
// Only the use of a loaded value depends on the live count, so that no load waits for it.
template <int LANES> DEVICE Owner find_owner(const BatchParams& batch, const IndexArray& offsets, int row) {
  const int live = count_live(batch);
  const int last = batch.requests - 1;
  int first = 0;
  ROLLED for (u32 count = batch.requests; count > LANES;) {
    count = (count + LANES - 1) / LANES;
    const int probe = first + lane_in_group<LANES>() * count;
    const bool reached = index_at(offsets, min(probe, last)) <= row;
    first += count * max(__popc(group_votes<LANES>(reached & (probe < live))) - 1, 0);
  }

  const int candidate = first + lane_in_group<LANES>();
  const int begin = index_at(offsets, min(candidate, last));
  const int end = index_at(offsets, min(candidate, last) + 1);
  const Request keys = read_keys(batch, min(candidate, last));
  const u32 owners = group_votes<LANES>((candidate < live) & (begin <= row) & (row < end));
  const int winner = __ffs(owners) - 1;
  const auto take = [&](int value) { return __shfl_sync(ALL_LANES, value, winner & (LANES - 1), LANES); };
  const int start = take(begin);
  return {owners != 0,
          {first + winner, start, take(end) - start, take(keys.kv_len), take(keys.kv_start), take(keys.kv_outer)}};
}

struct Place {
  int page, row;

  DEVICE bool is_in(const CacheParams& cache) const {
    return static_cast<u32>(page) < cache.values.pages && static_cast<u32>(row) < static_cast<u32>(cache.rows);
  }

  DEVICE CacheRow row_of(const CacheParams& cache, int head) const {
    return {address(cache.values, page, row, head), address(cache.block_scales, page, row, head),
            address(cache.tail, page, row, head)};
  }
};

// A key that the request or its table does not have is in no cache.
DEVICE Place place_of_key(const BatchParams& batch, const CacheParams& cache, const Request& request, int key) {
  if (key < 0 || key >= request.kv_len || !has_entry(batch, request, key)) return {-1, 0};
  return {page_of(cache.table, request, key), row_in_page(request, key)};
}

DEVICE Place place_of_slot(const CacheParams& cache, u32 slot) {
  const u32 rows = PAGE_SIZE ? PAGE_SIZE : max(cache.rows, 1);
  return {static_cast<int>(slot / rows), static_cast<int>(slot % rows)};
}
