// Which request of a PagedCache holds which pages. It touches no device.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "attnjit/paged_cache.h"
#include "runtime/page_moves.h"
#include "runtime/page_pool.h"
#include "runtime/sequence.h"

namespace attnjit::detail {

/// Each call checks all of its arguments before it changes anything.
class PageLedger {
 public:
  /// `spec` is resolved, and `options` are checked.
  PageLedger(const Spec& spec, const PagedCacheOptions& options);

  void admit(RequestId id);
  void admit(RequestId id, const Prefix& prefix);
  void keep_prefix(RequestId id, const Prefix& prefix);
  void truncate(RequestId id, int tokens);
  void free(RequestId id);
  /// Returns the pages to copy.
  Moves extend(std::span<const Extension> step);
  /// Returns the tokens to move.
  Moves accept(std::span<const Draft> drafts);

  /// Also checks the step.
  int pages_needed(std::span<const Extension> step) const;
  bool contains(RequestId id) const { return sequences_.contains(id); }
  /// These refuse an id that is not in the cache.
  Sequence& sequence(RequestId id);
  const Sequence& sequence(RequestId id) const;

  int free_pages() const { return pool_.free_pages(); }
  int free_requests() const { return static_cast<int>(free_slots_.size()); }
  int sink_pages() const;

 private:
  /// The positions that get another token when a draft is accepted. `end` is the new length.
  struct Rewritten {
    int begin, end;
  };

  /// The first page after the sink tokens' that a query at `position`, or any later one, can see.
  int first_visible_page(int position) const;
  /// The first that a request of this length keeps.
  int first_kept_page(int length) const { return first_visible_page(length - rollback_tokens_); }
  /// Whether the next token goes to a page that others hold too.
  bool ends_in_shared_page(const Sequence& held) const;
  /// The indices of the shared pages that hold these positions.
  std::vector<int> shared_pages(const Sequence& held, Rewritten positions) const;
  RowPlace place_of(const Sequence& held, int position) const;

  void add_request(RequestId id, Sequence held);
  Sequence share(const Prefix& prefix);
  void cut(Sequence& held, int tokens);
  void drop(int& entry);
  void release_passed_pages();
  void grow(Sequence& held, int tokens, Moves& copies);
  /// Adds the shared pages that it replaces to `replaced`, and does not drop them.
  void close_up(const Draft& draft, Rewritten positions, Moves& moves, std::vector<int>& replaced);

  void check_is_new(RequestId id) const;
  void check_has_slot(RequestId id) const;
  void check_prefix(const Prefix& prefix) const;
  /// Refuses a length from which the request could not go on. `name` is that of the argument.
  void check_start(RequestId id, int tokens, std::string_view name) const;
  void check_can_copy(int tokens, std::string_view name) const;
  static void check_token_count(std::string_view subject, std::int64_t tokens);
  /// Refuses a kept prefix, and a request that the present list has named before.
  const Sequence& listed_request(RequestId id, std::string_view list) const;
  Rewritten check_draft(const Draft& draft) const;

  int page_size_;
  Mask mask_;
  int total_pages_;
  int max_requests_;
  int max_len_;
  int rollback_tokens_;
  bool can_copy_;
  PagePool pool_;
  std::vector<int> free_slots_;
  std::unordered_map<RequestId, Sequence> sequences_;
  std::vector<RequestId> advanced_;  ///< The requests whose windows have passed pages since the last step began.
  mutable std::uint64_t lists_ = 0;  ///< How many lists of requests have been checked.
};

}  // namespace attnjit::detail
