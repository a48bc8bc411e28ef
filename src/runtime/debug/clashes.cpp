#include "runtime/debug/clashes.h"

#include <unordered_map>

#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// One request's use of a page.
struct Claim {
  const HostRequest* request;
  std::int64_t entry;
  Interval rows;
};

/// Calls `visit(page, claim)` for each page that holds some of the request's `keys`.
template <class Visit>
void for_each_claim(const HostBatch& host, const HostRequest& request, Interval keys, Side side, const Visit& visit) {
  const Interval entries = host.entries_of(request, keys);
  const std::int64_t page_size = host.spec().page_size > 0 ? host.spec().page_size : keys.end;
  for (std::int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const Interval rows = overlap({keys.begin - entry * page_size, keys.end - entry * page_size}, {0, page_size});
    visit(host.page(request, entry, side), Claim{&request, entry, rows});
  }
}

std::string page_name(const HostBatch& host, std::int64_t page, Side side) {
  if (host.spec().page_size == 0) return formatted("row {} of the cache", page);
  return formatted("page {}{}", page, side == Side::v ? " of V" : "");
}

[[noreturn]] void refuse_two_writers(int first, int second, std::string_view page) {
  refuse("requests {} and {} both write {}; accepted: one writer, so copy what they share before either adds to it",
         first, second, page);
}

/// With `select`, a table's entries for units that no list names may hold anything.
Interval held_keys(const HostBatch& host, const HostRequest& request) {
  return host.spec().select ? Interval{} : host.live_keys(request);
}

void check_writers_of(const HostBatch& host, const KeysOf& written, Side side) {
  std::unordered_map<std::int64_t, std::vector<Claim>> writes;
  const auto check_positions = [&](std::int64_t page, const Claim& held) {
    const auto found = writes.find(page);
    if (found == writes.end()) return;
    for (const Claim& write : found->second) {
      const Interval rows = overlap(write.rows, held.rows);
      if (write.entry == held.entry || rows.empty()) continue;
      const auto key = [&](const Claim& claim) { return claim.entry * host.spec().page_size + rows.begin; };
      refuse(
          "request {} writes its key {} to {}, where request {} has its key {}; accepted: sharing at equal positions",
          write.request->index, key(write), page_name(host, page, side), held.request->index, key(held));
    }
  };
  for (const HostRequest& request : host.requests()) {
    for_each_claim(host, request, written(request), side, [&](std::int64_t page, const Claim& claim) {
      std::vector<Claim>& claims = writes[page];
      if (!claims.empty() && claims[0].request != &request) {
        refuse_two_writers(claims[0].request->index, request.index, page_name(host, page, side));
      }
      check_positions(page, claim);
      claims.push_back(claim);
    });
  }
  for (const HostRequest& request : host.requests()) {
    for_each_claim(host, request, held_keys(host, request), side, check_positions);
  }
}

/// Whether the live pages before the two claims differ, counting back from each.
bool differ_before(const HostBatch& host, const Claim& a, const Claim& b, Side side) {
  const auto earlier_pages = [&](const Claim& claim) {
    return claim.entry - host.entries_of(*claim.request, host.live_keys(*claim.request)).begin;
  };
  for (std::int64_t back = std::min(earlier_pages(a), earlier_pages(b)); back > 0; --back) {
    if (host.page(*a.request, a.entry - back, side) != host.page(*b.request, b.entry - back, side)) return true;
  }
  return false;
}

void check_newest_pages_of(const HostBatch& host, Side side, Twins twins) {
  std::unordered_map<std::int64_t, Claim> newest;
  for (const HostRequest& request : host.requests()) {
    const Interval keys = overlap(request.new_keys(), held_keys(host, request));
    for_each_claim(host, request, keys, side, [&](std::int64_t page, const Claim& claim) {
      const Claim& first = newest.try_emplace(page, claim).first->second;
      if (first.request == &request || (twins == Twins::allowed && !differ_before(host, first, claim, side))) return;
      refuse_two_writers(first.request->index, request.index, page_name(host, page, side));
    });
  }
}

}  // namespace

void check_writers(const HostBatch& host, const KeysOf& written) {
  check_writers_of(host, written, Side::k);
  if (host.batch().v_page_table) check_writers_of(host, written, Side::v);
}

void check_slots(const HostBatch* host, const HostCopy& slots, const CacheSizes& cache, int page_size) {
  const std::int64_t last_slot = std::min(cache.k_pages, cache.v_pages) * cache.keys - 1;
  std::unordered_map<std::int64_t, std::int64_t> token_of_slot;
  std::unordered_map<std::int64_t, int> writer_of_page;
  const auto check_tokens = [&](Interval tokens, int request) {
    for (std::int64_t token = tokens.begin; token < tokens.end; ++token) {
      const std::int64_t slot = slots[token];
      if (slot < -1 || slot > last_slot) refuse("token {}: its slot is {}; accepted: -1 to {}", token, slot, last_slot);
      if (slot == -1) continue;
      const std::int64_t page = page_size > 0 ? slot / page_size : 0;
      const int writer = writer_of_page.try_emplace(page, request).first->second;
      if (page_size > 0 && writer != request) refuse_two_writers(writer, request, formatted("page {}", page));
      if (const std::int64_t first = token_of_slot.try_emplace(slot, token).first->second; first != token) {
        refuse("tokens {} and {} both write slot {}{}; accepted: one token for each slot", first, token, slot,
               page_size > 0 ? formatted(", which is row {} of page {}", slot % page_size, page) : "");
      }
    }
  };
  if (host == nullptr) return check_tokens({0, slots.view().elements()}, 0);
  for (const HostRequest& request : host->requests()) {
    const std::int64_t first = host->batch().q_indptr ? request.q_start : request.index * slots.view().shape[1];
    check_tokens({first, first + request.q_len}, request.index);
  }
}

void check_newest_pages(const HostBatch& host, Twins twins) {
  check_newest_pages_of(host, Side::k, twins);
  if (host.batch().v_page_table) check_newest_pages_of(host, Side::v, twins);
}

}  // namespace attnjit::detail
