#include "runtime/page_ledger.h"

#include <algorithm>
#include <numeric>
#include <utility>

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
      total_pages_(options.pages),
      max_requests_(options.requests),
      max_len_(options.max_len),
      rollback_tokens_(options.rollback_tokens),
      can_copy_(!options.storage.empty()),
      pool_(options.pages),
      free_slots_(options.requests) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void PageLedger::admit(RequestId id) {
  check_is_new(id);
  check_has_slot(id);
  add_request(id, {.kept_from = sink_pages()});
}

void PageLedger::admit(RequestId id, const Prefix& prefix) {
  check_prefix(prefix);
  check_is_new(id);
  check_has_slot(id);
  add_request(id, share(prefix));
}

void PageLedger::keep_prefix(RequestId id, const Prefix& prefix) {
  check_prefix(prefix);
  check_is_new(id);
  sequences_.emplace(id, share(prefix));
}

void PageLedger::truncate(RequestId id, int tokens) {
  check_start(id, tokens, "tokens");
  Sequence& held = sequence(id);
  if (tokens % page_size_ != 0 && pool_.holders(held.pages[tokens / page_size_]) > 1) check_can_copy(tokens, "tokens");
  cut(held, tokens);
}

void PageLedger::free(RequestId id) {
  Sequence& held = sequence(id);
  for (int& entry : held.pages) drop(entry);
  if (held.slot) free_slots_.push_back(*held.slot);
  sequences_.erase(id);
}

Moves PageLedger::extend(std::span<const Extension> step) {
  if (const int needed = pages_needed(step); needed > free_pages()) {
    fail(ErrorCode::out_of_pages,
         "the step needs {} more pages, and {} of the {} are free; shorten it or free a request", needed, free_pages(),
         total_pages_);
  }
  release_passed_pages();
  Moves copies;
  for (const auto& [id, tokens] : step) {
    Sequence& held = sequence(id);
    grow(held, tokens, copies);
    if (held.kept_from < first_kept_page(held.length)) advanced_.push_back(id);
  }
  return copies;
}

// All drafts move at once, so a page that is shared now is only read, and none is given back until all are taken.
Moves PageLedger::accept(std::span<const Draft> drafts) {
  ++lists_;
  std::vector<Rewritten> rewritten;
  rewritten.reserve(drafts.size());
  std::int64_t needed = 0, tokens = 0;
  for (const Draft& draft : drafts) {
    rewritten.push_back(check_draft(draft));
    needed += std::ssize(shared_pages(sequence(draft.id), rewritten.back()));
    tokens += draft.tokens;
  }
  check_token_count("the drafts have", tokens);
  if (needed > free_pages()) {
    fail(ErrorCode::out_of_pages,
         "the accepted tokens need copies of {} shared pages, and {} of the {} are free; free a request", needed,
         free_pages(), total_pages_);
  }
  Moves moves;
  std::vector<int> replaced;
  for (std::size_t i = 0; i < drafts.size(); ++i) close_up(drafts[i], rewritten[i], moves, replaced);
  for (std::size_t i = 0; i < drafts.size(); ++i) cut(sequence(drafts[i].id), rewritten[i].end);
  for (int& page : replaced) drop(page);
  return moves;
}

Sequence& PageLedger::sequence(RequestId id) { return find_request(sequences_, id); }
const Sequence& PageLedger::sequence(RequestId id) const { return find_request(sequences_, id); }

int PageLedger::sink_pages() const { return mask_.sink_tokens ? ceil_div(*mask_.sink_tokens, page_size_) : 0; }

int PageLedger::first_visible_page(int position) const {
  return std::max(sink_pages(), mask_.window ? (position - *mask_.window + 1) / page_size_ : 0);
}

bool PageLedger::ends_in_shared_page(const Sequence& held) const {
  return held.length < std::ssize(held.pages) * page_size_ && pool_.holders(held.pages.back()) > 1;
}

std::vector<int> PageLedger::shared_pages(const Sequence& held, Rewritten positions) const {
  std::vector<int> shared;
  if (positions.begin == positions.end) return shared;
  for (int i = positions.begin / page_size_; i * page_size_ < positions.end; ++i) {
    if (pool_.holders(held.pages[i]) > 1) shared.push_back(i);
  }
  return shared;
}

RowPlace PageLedger::place_of(const Sequence& held, int position) const {
  return {held.pages[position / page_size_], position % page_size_};
}

void PageLedger::add_request(RequestId id, Sequence held) {
  held.pages.reserve(ceil_div(max_len_, page_size_));  // So that no step copies them.
  held.slot = free_slots_.back();
  sequences_.emplace(id, std::move(held));
  free_slots_.pop_back();
}

Sequence PageLedger::share(const Prefix& prefix) {
  const int pages = ceil_div(prefix.tokens, page_size_);
  const Sequence& source = sequence(prefix.of);
  Sequence shared{prefix.tokens,
                  {source.pages.begin(), source.pages.begin() + pages},
                  std::clamp(source.kept_from, first_kept_page(prefix.tokens), first_visible_page(prefix.tokens))};
  for (int i = 0, sinks = sink_pages(); i < pages; ++i) {
    if (i >= sinks && i < shared.kept_from) {
      shared.pages[i] = no_page;
    } else {
      pool_.share(shared.pages[i]);
    }
  }
  return shared;
}

void PageLedger::cut(Sequence& held, int tokens) {
  const int pages = ceil_div(tokens, page_size_);
  for (; std::ssize(held.pages) > pages; held.pages.pop_back()) drop(held.pages.back());
  held.length = tokens;
  held.kept_from = std::min(held.kept_from, first_visible_page(tokens));
  held.known_end = std::min(held.known_end, pages);
}

void PageLedger::drop(int& entry) {
  if (entry != no_page) pool_.drop(entry);
  entry = no_page;
}

void PageLedger::release_passed_pages() {
  for (const RequestId id : advanced_) {
    if (!contains(id)) continue;
    Sequence& held = sequence(id);
    while (held.kept_from < first_kept_page(held.length)) drop(held.pages[held.kept_from++]);
  }
  advanced_.clear();
}

void PageLedger::grow(Sequence& held, int tokens, Moves& copies) {
  if (tokens > 0 && ends_in_shared_page(held)) {
    const int shared = std::exchange(held.pages.back(), pool_.take());
    pool_.drop(shared);
    held.known_end = std::min(held.known_end, static_cast<int>(held.pages.size()) - 1);
    copies.begin_chain();
    copies.moves.push_back({.from = {shared, 0}, .to = {held.pages.back(), 0}});
  }
  held.length += tokens;
  while (std::ssize(held.pages) * page_size_ < held.length) held.pages.push_back(pool_.take());
}

void PageLedger::close_up(const Draft& draft, Rewritten positions, Moves& moves, std::vector<int>& replaced) {
  if (positions.begin == positions.end) return;
  Sequence& held = sequence(draft.id);
  const int start = held.length - draft.tokens;
  const std::vector<int> shared = shared_pages(held, positions);
  // The copy of a shared page also needs the tokens that stay where they are.
  const int first = shared.empty() ? positions.begin : std::min(positions.begin, shared.front() * page_size_);

  moves.begin_chain();
  for (int position = first; position < positions.end; ++position) {
    const int from = position < start ? position : start + draft.accepted[position - start];
    moves.moves.push_back({.from = place_of(held, from), .to = {}});
  }
  for (const int i : shared) {
    replaced.push_back(std::exchange(held.pages[i], pool_.take()));
    held.known_end = std::min(held.known_end, i);
  }
  int position = first;
  for (RowMove& move : std::span(moves.moves).subspan(moves.starts.back())) move.to = place_of(held, position++);
}

}  // namespace attnjit::detail
