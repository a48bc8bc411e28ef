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
  /// Every layer's K, V and block scales, each `[pages, ...]` with no gaps inside a page. Only copy on write and
  /// `accept` need them.
  std::vector<Tensor> storage{};
  /// Keeps the tables somewhere other than the current CUDA context, such as in the emulator.
  std::shared_ptr<detail::Device> device{};
  /// A window keeps its pages for so many more tokens, so that `truncate` can always go back that far.
  int rollback_tokens = 0;
  /// For `accept`: the dimension of each tensor of `storage` that counts a page's tokens, such as 2 for HND. With 0 it
  /// is found by its size.
  int token_dim = 0;
};

/// The first tokens of a request, or of a kept prefix, that is in the cache.
struct Prefix {
  RequestId of = 0;
  int tokens = 0;
};

/// One request's part in a step.
struct Extension {
  RequestId id = 0;
  int tokens = 0;
};

/// The draft that a request ends in, and which of its tokens stay.
struct Draft {
  RequestId id = 0;
  int tokens = 0;               ///< The request's last so many tokens are the draft.
  std::vector<int> accepted{};  ///< Rising indices into the draft, from 0 to `tokens - 1`.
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
  /// Holds the pages of a prefix under a new id, for later calls of `admit`, until `free(id)`. It takes none of
  /// `options.requests`, and cannot be in a step.
  void keep_prefix(RequestId id, const Prefix& prefix);
  /// Keeps the first `tokens` of a request. `batch()` changes only with the next `extend`.
  void truncate(RequestId id, int tokens);
  /// Moves each draft's accepted tokens together in every tensor of `options.storage`, and drops the others. `batch()`
  /// changes only with the next `extend`. Throws `out_of_pages` if a shared page cannot be copied. Call it outside
  /// graph capture.
  void accept(const std::vector<Draft>& drafts, Stream stream = nullptr);
  /// Removes a request or a kept prefix.
  void free(RequestId id);

  /// Starts a step: takes back the pages that the window has passed, gives each request room for its new tokens, and
  /// queues the update of `batch()`, which then lists these requests in this order. Throws `out_of_pages`.
  /// Call it outside graph capture.
  const Batch& extend(const std::vector<Extension>& step, Stream stream = nullptr);
  /// How many free pages `extend` needs: those that it takes, less those that the window gives back, and at least 0.
  int pages_needed(const std::vector<Extension>& step) const;
  /// Whether `pages_needed(step) <= free_pages()`.
  bool fits(const std::vector<Extension>& step) const;

  /// For every layer's `append` and `schedule`. Its addresses and shapes never change.
  const Batch& batch() const;

  int free_pages() const;
  int free_requests() const;
  /// These three also take the id of a kept prefix.
  bool contains(RequestId id) const;
  int length(RequestId id) const;
  /// The request's page ids in order, with -1 for those that the window has passed.
  std::vector<int> pages(RequestId id) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attnjit
