#include "runtime/page_ledger.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "spec/limits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

constexpr int no_page = -1;

auto& find_request(auto& sequences, RequestId id) {
  const auto found = sequences.find(id);
  if (found == sequences.end()) refuse("request {} is not in the cache; admit it first", id);
  return found->second;
}

}  // namespace

PageLedger::PageLedger(const Spec& spec, const PagedCacheOptions& options)
    : page_size_(spec.page_size),
      mask_(spec.mask),
      max_requests_(options.requests),
      max_len_(options.max_len),
      rollback_tokens_(options.rollback_tokens),
      can_copy_(!options.storage.empty()),
      pool_(options.pages) {}

void PageLedger::admit(RequestId id) {
  check_room_for(id);
  sequences_[id].kept_from = sink_pages();
}

void PageLedger::admit(RequestId id, const Prefix& prefix) {
  check_start(prefix.of, prefix.tokens, "prefix.tokens");
  check_can_copy(prefix.tokens, "prefix.tokens");
  check_room_for(id);
  const int pages = ceil_div(prefix.tokens, page_size_);
  const Sequence& source = sequence(prefix.of);
  Sequence shared{prefix.tokens,
                  {source.pages.begin(), source.pages.begin() + pages},
                  std::clamp(source.kept_from, first_kept_page(prefix.tokens), first_visible_page(prefix.tokens))};
  for (int i = 0; i < pages; ++i) {
    if (i >= sink_pages() && i < shared.kept_from) {
      shared.pages[i] = no_page;
    } else {
      pool_.share(shared.pages[i]);
    }
  }
  sequences_.emplace(id, std::move(shared));
}

void PageLedger::truncate(RequestId id, int tokens) {
  check_start(id, tokens, "tokens");
  Sequence& held = sequence(id);
  const int pages = ceil_div(tokens, page_size_);
  if (tokens % page_size_ != 0 && pool_.holders(held.pages[pages - 1]) > 1) check_can_copy(tokens, "tokens");
  for (; std::ssize(held.pages) > pages; held.pages.pop_back()) drop(held.pages.back());
  held.length = tokens;
  held.kept_from = std::min(held.kept_from, first_visible_page(tokens));
  held.unchanged_end = std::min(held.unchanged_end, pages);
}

void PageLedger::free(RequestId id) {
  for (int& entry : sequence(id).pages) drop(entry);
  sequences_.erase(id);
}

PageLedger::Demand PageLedger::demand(std::span<const Extension> step) const {
  check_step(step);
  Demand demand{.available = pool_.free_pages()};
  std::unordered_map<int, int> dropped;
  for (const auto& [id, held] : sequences_) {
    for (int i = held.kept_from; i < first_kept_page(held.length); ++i) {
      if (++dropped[held.pages[i]] == pool_.holders(held.pages[i])) ++demand.available;
    }
  }
  for (const auto& [id, tokens] : step) {
    const Sequence& held = sequence(id);
    demand.needed += ceil_div(held.length + tokens, page_size_) - std::ssize(held.pages);
    if (tokens > 0 && has_open_page(held) && ++dropped[held.pages.back()] < pool_.holders(held.pages.back())) {
      ++demand.needed;
    }
  }
  return demand;
}

void PageLedger::release_passed_pages() {
  for (auto& [id, held] : sequences_) {
    while (held.kept_from < first_kept_page(held.length)) {
      drop(held.pages[held.kept_from]);
      held.unchanged_begin = ++held.kept_from;
    }
  }
}

std::optional<PageLedger::Copy> PageLedger::grow(Sequence& held, int tokens) {
  std::optional<Copy> copy;
  if (tokens > 0 && has_open_page(held) && pool_.holders(held.pages.back()) > 1) {
    copy = {.from = held.pages.back(), .to = pool_.take()};
    pool_.drop(copy->from);
    held.pages.back() = copy->to;
    held.unchanged_end = std::min(held.unchanged_end, static_cast<int>(held.pages.size()) - 1);
  }
  held.length += tokens;
  while (std::ssize(held.pages) < ceil_div(held.length, page_size_)) held.pages.push_back(pool_.take());
  return copy;
}

Sequence& PageLedger::sequence(RequestId id) { return find_request(sequences_, id); }
const Sequence& PageLedger::sequence(RequestId id) const { return find_request(sequences_, id); }

int PageLedger::sink_pages() const { return ceil_div(mask_.sink_tokens.value_or(0), page_size_); }

int PageLedger::first_visible_page(int position) const {
  return std::max(sink_pages(), mask_.window ? (position - *mask_.window + 1) / page_size_ : 0);
}

void PageLedger::drop(int& entry) {
  if (entry != no_page) pool_.drop(entry);
  entry = no_page;
}

void PageLedger::check_room_for(RequestId id) const {
  if (contains(id)) refuse("request {} is in the cache already; accepted: a new id", id);
  if (free_requests() == 0) {
    fail(ErrorCode::out_of_pages, "request {} finds no slot: all {} are taken; free a request first", id,
         max_requests_);
  }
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

void PageLedger::check_step(std::span<const Extension> step) const {
  std::unordered_set<RequestId> seen;
  std::int64_t total = 0;
  for (const auto& [id, tokens] : step) {
    const int room = max_len_ - sequence(id).length;
    if (tokens < 0 || tokens > room) {
      refuse("request {} is to grow by {} tokens; accepted: 0 to {}, as max_len is {}", id, tokens, room, max_len_);
    }
    if (!seen.insert(id).second) refuse("request {} is in the step twice; accepted: once", id);
    total += tokens;
  }
  if (total > limits::query_tokens) refuse("the step has {} tokens; accepted: up to {}", total, limits::query_tokens);
}

}  // namespace attnjit::detail
