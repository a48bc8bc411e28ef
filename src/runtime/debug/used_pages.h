#pragma once

#include <cstdint>
#include <vector>

#include "runtime/debug/host_batch.h"

namespace attnjit::detail {

/// The part of a cache that attention may read for a batch, as a small cache with its pages numbered from 0. The rows
/// of a linear cache count as its pages, and contiguous keys are kept whole. The batch must outlive this.
class UsedPages {
 public:
  UsedPages(const HostBatch& host, Side side, const Tensor& cache);

  /// The small cache, or its scales or tail.
  HostCopy download(Device& device, const Tensor& cache, Stream stream) const;
  /// The batch's page table or `cache_rows` for the small cache. An unused entry is -1, and a bad one stays bad.
  HostCopy table() const;
  /// The id that each page had.
  HostCopy ids() const;

 private:
  /// Calls `visit(request, entry)` for each entry that attention may read.
  template <class Visit>
  void for_each_entry(const Visit& visit) const;

  const HostBatch& host_;
  Side side_;
  std::vector<int> ids_;  ///< In rising order.
  std::int64_t keys_;     ///< How many of each page are kept.
};

}  // namespace attnjit::detail
