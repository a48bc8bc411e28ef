// What a PageLedger refuses.
#include <algorithm>

#include "runtime/page_ledger.h"
#include "spec/limits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {

void PageLedger::check_is_new(RequestId id) const {
  if (!contains(id)) return;
  refuse("{} {} is in the cache already; accepted: a new id", sequence(id).slot ? "request" : "kept prefix", id);
}

void PageLedger::check_has_slot(RequestId id) const {
  if (free_requests() > 0) return;
  fail(ErrorCode::out_of_pages, "request {} finds no slot: all {} are taken; free a request first", id, max_requests_);
}

void PageLedger::check_prefix(const Prefix& prefix) const {
  check_start(prefix.of, prefix.tokens, "prefix.tokens");
  check_can_copy(prefix.tokens, "prefix.tokens");
}

void PageLedger::check_start(RequestId id, int tokens, std::string_view name) const {
  const Sequence& source = sequence(id);
  if (tokens < 0 || tokens > source.length) {
    refuse("{} is {}; accepted: 0 to {}, the length of request {}", name, tokens, source.length, id);
  }
  if (first_visible_page(tokens) < std::min(ceil_div(tokens, page_size_), source.kept_from)) {
    refuse(
        "{} is {}, but the window of request {} has given back pages that this prefix needs; accepted: {} to {}, or "
        "raise the option rollback_tokens",
        name, tokens, id, source.kept_from * page_size_ + *mask_.window - 1, source.length);
  }
}

void PageLedger::check_can_copy(int tokens, std::string_view name) const {
  if (tokens % page_size_ == 0 || can_copy_) return;
  refuse("{} is {}, and copying a partly shared page needs the option storage; accepted without it: a multiple of {}",
         name, tokens, page_size_);
}

void PageLedger::check_token_count(std::string_view subject, std::int64_t tokens) {
  if (tokens > limits::query_tokens) refuse("{} {} tokens; accepted: up to {}", subject, tokens, limits::query_tokens);
}

const Sequence& PageLedger::listed_request(RequestId id, std::string_view list) const {
  const Sequence& held = sequence(id);
  if (!held.slot) refuse("{} is a kept prefix, which cannot be in {}; admit a request that shares it", id, list);
  if (held.named_in == lists_) refuse("request {} is in {} twice; accepted: once", id, list);
  held.named_in = lists_;
  return held;
}

int PageLedger::pages_needed(std::span<const Extension> step) const {
  std::unordered_map<int, int> dropped;
  const auto drops_last = [&](int page) { return pool_.holders(page) == 1 || ++dropped[page] == pool_.holders(page); };
  std::int64_t needed = 0, total = 0;
  for (const RequestId id : advanced_) {
    if (!contains(id)) continue;
    const Sequence& held = sequence(id);
    for (int i = held.kept_from; i < first_kept_page(held.length); ++i) needed -= drops_last(held.pages[i]) ? 1 : 0;
  }
  ++lists_;
  for (const auto& [id, tokens] : step) {
    const Sequence& held = listed_request(id, "the step");
    if (const int room = max_len_ - held.length; tokens < 0 || tokens > room) {
      refuse("request {} is to grow by {} tokens; accepted: 0 to {}, as max_len is {}", id, tokens, room, max_len_);
    }
    needed += ceil_div(held.length + tokens, page_size_) - std::ssize(held.pages);
    if (tokens > 0 && ends_in_shared_page(held) && !drops_last(held.pages.back())) ++needed;
    total += tokens;
  }
  check_token_count("the step has", total);
  return static_cast<int>(std::max<std::int64_t>(needed, 0));
}

PageLedger::Rewritten PageLedger::check_draft(const Draft& draft) const {
  const auto& [id, tokens, accepted] = draft;
  const Sequence& held = listed_request(id, "the drafts");
  if (tokens < 0 || tokens > held.length) {
    refuse("the draft of request {} has {} tokens; accepted: 0 to {}, its length", id, tokens, held.length);
  }
  const int start = held.length - tokens;
  Rewritten positions{start, start};
  int last = -1;
  for (const int index : accepted) {
    if (index <= last || index >= tokens) {
      refuse("accepted[{}] of request {} is {}; the indices must rise from 0, and stay below the draft's {} tokens",
             positions.end - start, id, index, tokens);
    }
    if (start + index == positions.end++) positions.begin = positions.end;
    last = index;
  }
  check_start(id, positions.end, "the length after the draft");
  const int first_page = std::max(positions.begin / page_size_, sink_pages());
  if (positions.begin < positions.end && first_page < std::min(held.kept_from, (start + last) / page_size_ + 1)) {
    refuse(
        "the window of request {} has given back pages of its draft; accept it before the next extend, or raise the "
        "option rollback_tokens",
        id);
  }
  return positions;
}

}  // namespace attnjit::detail
