// Which request of a PagedCache holds which pages. It touches no device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "attnjit/paged_cache.h"
#include "runtime/page_pool.h"
#include "runtime/sequence.h"

namespace attnjit::detail {

class PageLedger {
 public:
  struct Demand {
    std::int64_t needed = 0;
    std::int64_t available = 0;
  };

  /// A shared page, and the new one that must get its contents.
  struct Copy {
    int from, to;
  };

  /// `spec` is resolved, and `options` are checked.
  PageLedger(const Spec& spec, const PagedCacheOptions& options);

  void admit(RequestId id);
  void admit(RequestId id, const Prefix& prefix);
  void truncate(RequestId id, int tokens);
  void free(RequestId id);

  /// Checks the step, and tells what `release_passed_pages` and `grow` would come to.
  Demand demand(std::span<const Extension> step) const;
  void release_passed_pages();
  std::optional<Copy> grow(Sequence& held, int tokens);

  bool contains(RequestId id) const { return sequences_.contains(id); }
  /// These refuse a request that is not in the cache.
  Sequence& sequence(RequestId id);
  const Sequence& sequence(RequestId id) const;

  int free_pages() const { return pool_.free_pages(); }
  int free_requests() const { return max_requests_ - static_cast<int>(sequences_.size()); }

 private:
  int sink_pages() const;
  /// The first page after the sink tokens' that a query at `position`, or any later one, can see.
  int first_visible_page(int position) const;
  /// The first that a request of this length keeps.
  int first_kept_page(int length) const { return first_visible_page(length - rollback_tokens_); }
  /// Whether the next token goes to a page that the sequence has already.
  bool has_open_page(const Sequence& held) const { return held.length % page_size_ != 0; }
  void drop(int& entry);

  void check_room_for(RequestId id) const;
  /// Refuses a length from which the request could not go on. `name` is that of the argument.
  void check_start(RequestId id, int tokens, std::string_view name) const;
  void check_can_copy(int tokens, std::string_view name) const;
  void check_step(std::span<const Extension> step) const;

  int page_size_;
  Mask mask_;
  int max_requests_;
  int max_len_;
  int rollback_tokens_;
  bool can_copy_;
  PagePool pool_;
  std::unordered_map<RequestId, Sequence> sequences_;
};

}  // namespace attnjit::detail
