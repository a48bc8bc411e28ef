#include "attnjit/paged_cache.h"

#include <limits>
#include <utility>

#include "runtime/cuda_device.h"
#include "runtime/page_ledger.h"
#include "runtime/page_mover.h"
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

struct __attribute__((visibility("hidden"))) PagedCache::State {
  std::shared_ptr<Device> device;
  PageLedger ledger;
  PageMover mover;
  PageTables tables;

  void check_not_capturing(std::string_view call, Stream stream) const {
    if (!device->is_capturing(stream)) return;
    refuse("PagedCache::{} works on the host, so a CUDA graph cannot capture it; call it between replays", call);
  }
};

PagedCache::PagedCache(const Spec& spec, PagedCacheOptions options) {
  const Spec layer = spec.resolved();
  if (layer.page_size == 0) refuse("PagedCache: the spec's page_size is 0; accepted: 1 or more");
  check_option("pages", options.pages, 1, limits::kv_len);
  check_option("requests", options.requests, 1, limits::requests);
  check_option("max_len", options.max_len, 1, limits::kv_len);
  check_option("rollback_tokens", options.rollback_tokens, 0, limits::kv_len);
  check_option("token_dim", options.token_dim, 0, Tensor::max_rank - 1);
  const int max_pages = ceil_div(options.max_len, layer.page_size);
  if (std::int64_t{max_pages} * options.requests > std::numeric_limits<int>::max()) {
    refuse("PagedCache: {} requests of up to {} pages need a table of 2^31 entries or more; lower requests or max_len",
           options.requests, max_pages);
  }
  PageStores storage = page_stores(options, layer.page_size);
  if (!options.device) options.device = open_cuda_device();

  PageLedger ledger(layer, options);
  PageMover mover(options.device, std::move(storage), layer.page_size);
  PageTables tables(options, layer.page_size, max_pages, ledger.sink_pages());
  state_ = std::make_unique<State>(State{options.device, std::move(ledger), std::move(mover), std::move(tables)});
}

PagedCache::PagedCache(PagedCache&&) noexcept = default;
PagedCache& PagedCache::operator=(PagedCache&&) noexcept = default;
PagedCache::~PagedCache() = default;

void PagedCache::admit(RequestId id) { state_->ledger.admit(id); }
void PagedCache::admit(RequestId id, const Prefix& prefix) { state_->ledger.admit(id, prefix); }
void PagedCache::keep_prefix(RequestId id, const Prefix& prefix) { state_->ledger.keep_prefix(id, prefix); }
void PagedCache::truncate(RequestId id, int tokens) { state_->ledger.truncate(id, tokens); }
void PagedCache::free(RequestId id) { state_->ledger.free(id); }

void PagedCache::accept(const std::vector<Draft>& drafts, Stream stream) {
  State& state = *state_;
  state.check_not_capturing("accept", stream);
  state.mover.check_can_move_tokens();
  state.mover.move_tokens(state.ledger.accept(drafts), stream);
}

const Batch& PagedCache::extend(const std::vector<Extension>& step, Stream stream) {
  State& state = *state_;
  state.check_not_capturing("extend", stream);
  state.mover.copy_pages(state.ledger.extend(step), stream);
  std::vector<PageTables::Row> rows;
  rows.reserve(step.size());
  for (const auto& [id, tokens] : step) rows.push_back({&state.ledger.sequence(id), tokens});
  state.tables.update(rows, stream);
  return batch();
}

int PagedCache::pages_needed(const std::vector<Extension>& step) const { return state_->ledger.pages_needed(step); }
bool PagedCache::fits(const std::vector<Extension>& step) const { return pages_needed(step) <= free_pages(); }

const Batch& PagedCache::batch() const { return state_->tables.batch(); }
int PagedCache::free_pages() const { return state_->ledger.free_pages(); }
int PagedCache::free_requests() const { return state_->ledger.free_requests(); }
bool PagedCache::contains(RequestId id) const { return state_->ledger.contains(id); }
int PagedCache::length(RequestId id) const { return state_->ledger.sequence(id).length; }
std::vector<int> PagedCache::pages(RequestId id) const { return state_->ledger.sequence(id).pages; }

}  // namespace attnjit
