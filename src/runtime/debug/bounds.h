// What the `check` kernel does for attention, on the host, for the operations that need no more than lengths and pages.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/debug/host_batch.h"

namespace attnjit::detail {

/// The sizes of a call's caches.
struct CacheSizes {
  /// `v` may be absent.
  CacheSizes(const Tensor& k, const Tensor& v = {});

  std::int64_t k_pages = 0;  ///< The rows of a linear cache, and 1 for contiguous keys.
  std::int64_t v_pages = 0;
  std::int64_t keys = 0;  ///< In each of them.
};

/// `per_token` is any tensor with a row for each query. `offsets` is the caller's name for `q_indptr`.
void check_queries(const HostBatch& host, const Tensor& per_token, std::string_view offsets = "q_indptr");

/// The request's length, and the pages that hold the keys `used`.
void check_keys(const HostBatch& host, const HostRequest& request, Interval used, const CacheSizes& cache);

}  // namespace attnjit::detail
