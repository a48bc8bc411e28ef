#include "runtime/debug/used_pages.h"

#include <algorithm>

namespace attnjit::detail {

template <class Visit>
void UsedPages::for_each_entry(const Visit& visit) const {
  const Mask& mask = host_.spec().mask;
  const auto visit_keys = [&](const HostRequest& request, Interval keys) {
    const Interval entries = host_.entries_of(request, overlap(keys, {0, request.kv_len}));
    for (std::int64_t entry = entries.begin; entry < entries.end; ++entry) visit(request, entry);
  };
  for (const HostRequest& request : host_.requests()) {
    if (host_.spec().page_size == 0) {
      visit(request, 0);
    } else if (request.q_len > 0) {
      // Ranges leave every key live from the first visible one on, which may be a sink token.
      const std::int64_t first = mask.range && mask.sink_tokens ? 0 : host_.live_keys(request).begin;
      visit_keys(request, {0, mask.sink_tokens.value_or(0)});
      visit_keys(request, {first, request.kv_len});
    }
  }
}

UsedPages::UsedPages(const HostBatch& host, Side side, const Tensor& cache)
    : host_(host), side_(side), keys_(host.spec().page_size) {
  if (host.batch().kv_indptr) return;
  for_each_entry([&](const HostRequest& request, std::int64_t entry) {
    const std::int64_t id = host.page(request, entry, side);
    if (id >= 0 && id < cache.shape[0]) ids_.push_back(static_cast<int>(id));
    keys_ = std::max(keys_, std::min(request.kv_len, cache.shape[1]));
  });
  std::ranges::sort(ids_);
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
}

HostCopy UsedPages::download(Device& device, const Tensor& cache, Stream stream) const {
  if (host_.batch().kv_indptr) return {device, cache, stream};
  HostCopy small(cache.dtype, {std::ssize(ids_), keys_, cache.shape[2], cache.shape[3]});
  for (std::int64_t n = 0; n < std::ssize(ids_); ++n) {
    detail::download(device, cache.select(0, ids_[n]).slice(0, 0, keys_), small.view().select(0, n), stream);
  }
  return small;
}

HostCopy UsedPages::table() const {
  const Batch& batch = host_.batch();
  const bool paged = host_.spec().page_size > 0;
  HostCopy table(DType::int32,
                 shape_of(!paged             ? batch.kv_lens
                          : batch.page_table ? batch.page_table
                                             : batch.page_indices),
                 0xff);
  for_each_entry([&](const HostRequest& request, std::int64_t entry) {
    const std::int64_t id = host_.page(request, entry, side_);
    const auto found = std::ranges::lower_bound(ids_, id);
    static_cast<int*>(table.view().data)[paged ? host_.table_index(request, entry) : request.index] =
        static_cast<int>(found != ids_.end() && *found == id ? found - ids_.begin() : id);
  });
  return table;
}

HostCopy UsedPages::ids() const {
  HostCopy copy(DType::int32, {std::ssize(ids_)});
  std::ranges::copy(ids_, static_cast<int*>(copy.view().data));
  return copy;
}

}  // namespace attnjit::detail
