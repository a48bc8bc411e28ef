// A page allocator for programs that have none. docs/paged-cache.md has the details.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "attnjit/attention.h"
#include "attnjit/export.h"
#include "attnjit/spec.h"
#include "attnjit/tensor.h"

namespace attnjit {

namespace detail {
class Device;
}

using RequestId = std::int64_t;

struct PagedCacheOptions {
  int pages = 0;        ///< In each layer's cache.
  int requests = 0;     ///< The most that are admitted at once.
  int max_len = 0;      ///< The most tokens that one request may reach.
  bool padded = false;  ///< The batch has `q_lens` instead of `q_indptr`.
  /// Every layer's K, V and block scales, each `[pages, ...]` with no gaps inside a page. Only copy on write needs
  /// them.
  std::vector<Tensor> storage{};
  /// Keeps the tables somewhere other than the current CUDA context, such as in the emulator.
  std::shared_ptr<detail::Device> device{};
  /// A window keeps its pages for so many more tokens, so that `truncate` can always go back that far.
  int rollback_tokens = 0;
};

/// The first tokens of a request that is in the cache.
struct Prefix {
  RequestId of = 0;
  int tokens = 0;
};

/// One request's part in a step.
struct Extension {
  RequestId id = 0;
  int tokens = 0;
};

/// Hands out page ids and keeps the device tables. The caller owns K and V. A call that is refused changes nothing.
/// Use it from one thread at a time, and queue the steps on one stream.
class ATTNJIT_API PagedCache {
 public:
  /// The spec gives the page size, the window and the sink tokens.
  PagedCache(const Spec& spec, PagedCacheOptions options);
  PagedCache(PagedCache&&) noexcept;
  PagedCache& operator=(PagedCache&&) noexcept;
  ~PagedCache();

  /// Adds a request with no tokens. Throws `out_of_pages` if `options.requests` are in already.
  void admit(RequestId id);
  /// Adds a request that shares the pages of a prefix. Whoever later writes to a shared page gets a copy.
  void admit(RequestId id, const Prefix& prefix);
  /// Keeps the first `tokens` of a request. `batch()` changes only with the next `extend`.
  void truncate(RequestId id, int tokens);
  void free(RequestId id);

  /// Starts a step: takes back the pages that the window has passed, gives each request room for its new tokens, and
  /// queues the update of `batch()`, which then lists these requests in this order. Throws `out_of_pages`.
  /// Call it outside graph capture.
  const Batch& extend(const std::vector<Extension>& step, Stream stream = nullptr);
  /// Whether there are pages enough for `extend`.
  bool fits(const std::vector<Extension>& step) const;

  /// For every layer's `append` and `schedule`. Its addresses and shapes never change.
  const Batch& batch() const;

  int free_pages() const;
  int free_requests() const;
  bool contains(RequestId id) const;
  int length(RequestId id) const;
  /// The request's page ids in order, with -1 for those that the window has passed.
  std::vector<int> pages(RequestId id) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attnjit
