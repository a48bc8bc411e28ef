#include "attnjit/paged_cache.h"

#include <limits>
#include <utility>

#include "runtime/cuda_device.h"
#include "runtime/page_ledger.h"
#include "runtime/page_store.h"
#include "runtime/page_tables.h"
#include "spec/limits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit {
namespace {

using namespace detail;

void check_option(std::string_view name, int value, int least, int most) {
  if (value < least || value > most) refuse("PagedCache: {} is {}; accepted: {} to {}", name, value, least, most);
}

}  // namespace

struct PagedCache::State {
  PagedCacheOptions options;
  std::vector<PageStore> stores;
  PageLedger ledger;
  PageTables tables;

  void copy_page(const PageLedger::Copy& copy, Stream stream) const {
    for (const PageStore& store : stores) {
      options.device->copy(store.page(copy.to), store.page(copy.from), store.bytes, stream);
    }
  }
};

PagedCache::PagedCache(const Spec& spec, PagedCacheOptions options) {
  const Spec layer = spec.resolved();
  if (layer.page_size == 0) refuse("PagedCache: the spec's page_size is 0; accepted: 1 or more");
  check_option("pages", options.pages, 1, limits::kv_len);
  check_option("requests", options.requests, 1, limits::requests);
  check_option("max_len", options.max_len, 1, limits::kv_len);
  check_option("rollback_tokens", options.rollback_tokens, 0, limits::kv_len);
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
  if (!options.device) options.device = open_cuda_device();

  state_ = std::make_unique<State>(
      State{options, std::move(stores), PageLedger(layer, options), PageTables(options, layer.page_size, max_pages)});
}

PagedCache::PagedCache(PagedCache&&) noexcept = default;
PagedCache& PagedCache::operator=(PagedCache&&) noexcept = default;
PagedCache::~PagedCache() = default;

void PagedCache::admit(RequestId id) { state_->ledger.admit(id); }
void PagedCache::admit(RequestId id, const Prefix& prefix) { state_->ledger.admit(id, prefix); }
void PagedCache::truncate(RequestId id, int tokens) { state_->ledger.truncate(id, tokens); }
void PagedCache::free(RequestId id) { state_->ledger.free(id); }

const Batch& PagedCache::extend(const std::vector<Extension>& step, Stream stream) {
  State& state = *state_;
  if (state.options.device->is_capturing(stream)) {
    refuse("PagedCache::extend works on the host, so a CUDA graph cannot capture it; call it before each replay");
  }
  if (const auto [needed, available] = state.ledger.demand(step); needed > available) {
    fail(ErrorCode::out_of_pages,
         "the step needs {} more pages, and {} of the {} are free; shorten it or free a request", needed, available,
         state.options.pages);
  }
  state.ledger.release_passed_pages();
  std::vector<PageTables::Row> rows;
  rows.reserve(step.size());
  for (const auto& [id, tokens] : step) {
    Sequence& held = state.ledger.sequence(id);
    if (const auto copy = state.ledger.grow(held, tokens)) state.copy_page(*copy, stream);
    rows.push_back({&held, tokens});
  }
  state.tables.update(rows, stream);
  return batch();
}

bool PagedCache::fits(const std::vector<Extension>& step) const {
  const auto [needed, available] = state_->ledger.demand(step);
  return needed <= available;
}

const Batch& PagedCache::batch() const { return state_->tables.batch(); }
int PagedCache::free_pages() const { return state_->ledger.free_pages(); }
int PagedCache::free_requests() const { return state_->ledger.free_requests(); }
bool PagedCache::contains(RequestId id) const { return state_->ledger.contains(id); }
int PagedCache::length(RequestId id) const { return state_->ledger.sequence(id).length; }
std::vector<int> PagedCache::pages(RequestId id) const { return state_->ledger.sequence(id).pages; }

}  // namespace attnjit
