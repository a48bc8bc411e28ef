#include "attnjit/paged_cache.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "runtime/checks.h"
#include "runtime/cuda_device.h"
#include "runtime/page_tables.h"
#include "spec/limits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace {

using detail::ceil_div;
using detail::fail;
using detail::PageTables;
using detail::refuse;
using detail::Sequence;

constexpr int no_page = -1;

void check_option(std::string_view name, int value, int most) {
  if (value < 1 || value > most) refuse("PagedCache: {} is {}; accepted: 1 to {}", name, value, most);
}

}  // namespace

// Named, because State holds this type, and GCC warns of unnamed ones when files are compiled in groups.
namespace paging {

/// The pages of one tensor, each a run of bytes.
struct PageStore {
  std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::size_t bytes = 0;

  std::byte* page(int id) const { return data + id * stride; }
};

PageStore page_store(const std::string& name, const Tensor& tensor, int pages) {
  if (tensor.rank < 2 || tensor.shape[0] != pages || tensor.elements() == 0 || tensor.data == nullptr) {
    refuse("{} has rank {} and {} pages; accepted: device memory of shape [pages = {}, ...]", name, tensor.rank,
           tensor.shape[0], pages);
  }
  detail::check_distinct(name, tensor);
  const std::int64_t elements = tensor.elements() / pages;
  std::int64_t span = 1;
  for (int dim = 1; dim < tensor.rank; ++dim) span += tensor.strides[dim] * (tensor.shape[dim] - 1);
  if (span != elements) {
    refuse("{} spreads a page of {} elements over {}; accepted: no gaps inside a page, so pass the whole buffer", name,
           elements, span);
  }
  const std::int64_t size = detail::element_bytes(tensor.dtype);
  return {static_cast<std::byte*>(tensor.data), tensor.strides[0] * size, static_cast<std::size_t>(elements * size)};
}

}  // namespace paging

using paging::page_store;
using paging::PageStore;

struct PagedCache::State {
  PagedCacheOptions options;
  int page_size;
  Mask mask;
  std::vector<PageStore> stores;
  PageTables tables;

  std::vector<int> holders{};     ///< For each page, how many requests have it.
  std::vector<int> free_pages{};  ///< The last is handed out next.
  std::unordered_map<RequestId, Sequence> sequences{};

  Sequence& sequence(RequestId id) {
    const auto found = sequences.find(id);
    if (found == sequences.end()) refuse("request {} is not in the cache; admit it first", id);
    return found->second;
  }

  int sink_pages() const { return ceil_div(mask.sink_tokens.value_or(0), page_size); }

  /// The first page after the sink tokens' that a query at `position`, or any later one, can see.
  int first_visible_page(int position) const {
    return std::max(sink_pages(), mask.window ? (position - *mask.window + 1) / page_size : 0);
  }

  int take_page() {
    const int page = free_pages.back();
    free_pages.pop_back();
    holders[page] = 1;
    return page;
  }

  void drop_page(int& page) {
    if (page != no_page && --holders[page] == 0) free_pages.push_back(page);
    page = no_page;
  }

  /// Whether the next token goes to a page that the sequence has already.
  bool has_open_page(const Sequence& held) const { return held.length % page_size != 0; }

  void check_room_for(RequestId id) const {
    if (sequences.contains(id)) refuse("request {} is in the cache already; accepted: a new id", id);
    if (std::ssize(sequences) == options.requests) {
      fail(ErrorCode::out_of_pages, "request {} finds no slot: all {} are taken; free a request first", id,
           options.requests);
    }
  }

  void check_step(const std::vector<Extension>& step) {
    std::unordered_set<RequestId> seen;
    std::int64_t total = 0;
    for (const auto& [id, tokens] : step) {
      const int room = options.max_len - sequence(id).length;
      if (tokens < 0 || tokens > room) {
        refuse("request {} is to grow by {} tokens; accepted: 0 to {}, as max_len is {}", id, tokens, room,
               options.max_len);
      }
      if (!seen.insert(id).second) refuse("request {} is in the step twice; accepted: once", id);
      total += tokens;
    }
    if (total > detail::limits::query_tokens) {
      refuse("the step has {} tokens; accepted: up to {}", total, detail::limits::query_tokens);
    }
  }

  struct Demand {
    std::int64_t needed = 0;
    std::int64_t available = 0;
  };

  /// What `release_passed_pages` and `grow` would come to, with nothing changed.
  Demand demand(const std::vector<Extension>& step) {
    check_step(step);
    Demand demand{.available = std::ssize(free_pages)};
    std::unordered_map<int, int> dropped;
    for (const auto& [id, held] : sequences) {
      for (int i = held.kept_from; i < first_visible_page(held.length); ++i) {
        if (++dropped[held.pages[i]] == holders[held.pages[i]]) ++demand.available;
      }
    }
    for (const auto& [id, tokens] : step) {
      const Sequence& held = sequence(id);
      demand.needed += ceil_div(held.length + tokens, page_size) - std::ssize(held.pages);
      if (tokens > 0 && has_open_page(held) && ++dropped[held.pages.back()] < holders[held.pages.back()]) {
        ++demand.needed;
      }
    }
    return demand;
  }

  void release_passed_pages() {
    for (auto& [id, held] : sequences) {
      while (held.kept_from < first_visible_page(held.length)) {
        drop_page(held.pages[held.kept_from]);
        held.unchanged_begin = ++held.kept_from;
      }
    }
  }

  void grow(Sequence& held, int tokens, Stream stream) {
    if (tokens > 0 && has_open_page(held) && holders[held.pages.back()] > 1) {
      const int copy = take_page();
      for (const PageStore& store : stores) {
        options.device->copy(store.page(copy), store.page(held.pages.back()), store.bytes, stream);
      }
      drop_page(held.pages.back());
      held.pages.back() = copy;
      held.unchanged_end = std::min(held.unchanged_end, static_cast<int>(held.pages.size()) - 1);
    }
    held.length += tokens;
    while (std::ssize(held.pages) < ceil_div(held.length, page_size)) held.pages.push_back(take_page());
  }
};

PagedCache::PagedCache(const Spec& spec, PagedCacheOptions options) {
  const Spec layer = spec.resolved();
  if (layer.page_size == 0) refuse("PagedCache: the spec's page_size is 0; accepted: 1 or more");
  check_option("pages", options.pages, detail::limits::kv_len);
  check_option("requests", options.requests, detail::limits::requests);
  check_option("max_len", options.max_len, detail::limits::kv_len);
  const int max_pages = ceil_div(options.max_len, layer.page_size);
  if (std::int64_t{max_pages} * options.requests > std::numeric_limits<int>::max()) {
    refuse("PagedCache: {} requests of up to {} pages need a table of 2^31 entries or more; lower requests or max_len",
           options.requests, max_pages);
  }
  std::vector<PageStore> stores;
  stores.reserve(options.storage.size());
  for (const Tensor& tensor : options.storage) {
    stores.push_back(page_store(formatted("storage[{}]", stores.size()), tensor, options.pages));
  }
  if (!options.device) options.device = detail::open_cuda_device();

  state_ = std::make_unique<State>(
      State{options, layer.page_size, layer.mask, std::move(stores), PageTables(options, layer.page_size, max_pages)});
  state_->holders.resize(options.pages);
  state_->free_pages.resize(options.pages);
  std::iota(state_->free_pages.rbegin(), state_->free_pages.rend(), 0);
}

PagedCache::PagedCache(PagedCache&&) noexcept = default;
PagedCache& PagedCache::operator=(PagedCache&&) noexcept = default;
PagedCache::~PagedCache() = default;

void PagedCache::admit(RequestId id) {
  state_->check_room_for(id);
  state_->sequences[id].kept_from = state_->sink_pages();
}

void PagedCache::admit(RequestId id, const Prefix& prefix) {
  State& state = *state_;
  const Sequence& source = state.sequence(prefix.of);
  if (prefix.tokens < 0 || prefix.tokens > source.length) {
    refuse("prefix.tokens is {}; accepted: 0 to {}, the length of request {}", prefix.tokens, source.length, prefix.of);
  }
  const int pages = ceil_div(prefix.tokens, state.page_size);
  const int kept_from = state.first_visible_page(prefix.tokens);
  if (kept_from < std::min(pages, source.kept_from)) {
    refuse(
        "prefix.tokens is {}, but the window of request {} has given back pages that this prefix needs; accepted: {} "
        "to {}",
        prefix.tokens, prefix.of, source.kept_from * state.page_size + *state.mask.window - 1, source.length);
  }
  if (prefix.tokens % state.page_size != 0 && state.stores.empty()) {
    refuse(
        "prefix.tokens is {}, and copying a partly shared page needs the option storage; accepted without it: a "
        "multiple of {}",
        prefix.tokens, state.page_size);
  }
  state.check_room_for(id);

  Sequence shared{prefix.tokens, {source.pages.begin(), source.pages.begin() + pages}, kept_from};
  for (int i = 0; i < pages; ++i) {
    if (i >= state.sink_pages() && i < kept_from) {
      shared.pages[i] = no_page;
    } else {
      ++state.holders[shared.pages[i]];
    }
  }
  state.sequences.emplace(id, std::move(shared));
}

void PagedCache::free(RequestId id) {
  for (int& page : state_->sequence(id).pages) state_->drop_page(page);
  state_->sequences.erase(id);
}

const Batch& PagedCache::extend(const std::vector<Extension>& step, Stream stream) {
  State& state = *state_;
  if (state.options.device->is_capturing(stream)) {
    refuse("PagedCache::extend works on the host, so a CUDA graph cannot capture it; call it before each replay");
  }
  if (const auto [needed, available] = state.demand(step); needed > available) {
    fail(ErrorCode::out_of_pages,
         "the step needs {} more pages, and {} of the {} are free; shorten it or free a request", needed, available,
         state.options.pages);
  }
  state.release_passed_pages();
  std::vector<PageTables::Row> rows;
  rows.reserve(step.size());
  for (const auto& [id, tokens] : step) {
    Sequence& held = state.sequence(id);
    state.grow(held, tokens, stream);
    rows.push_back({&held, tokens});
  }
  state.tables.update(rows, stream);
  return batch();
}

bool PagedCache::fits(const std::vector<Extension>& step) const {
  const auto [needed, available] = state_->demand(step);
  return needed <= available;
}

const Batch& PagedCache::batch() const { return state_->tables.batch(); }
int PagedCache::free_pages() const { return static_cast<int>(state_->free_pages.size()); }
int PagedCache::free_requests() const { return state_->options.requests - static_cast<int>(state_->sequences.size()); }
bool PagedCache::contains(RequestId id) const { return state_->sequences.contains(id); }
int PagedCache::length(RequestId id) const { return state_->sequence(id).length; }
std::vector<int> PagedCache::pages(RequestId id) const { return state_->sequence(id).pages; }

}  // namespace attnjit
