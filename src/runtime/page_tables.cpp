#include "runtime/page_tables.h"

#include <algorithm>
#include <cstring>

#include "plan/pages.h"
#include "runtime/page_kernels.h"
#include "support/arithmetic.h"

namespace attnjit::detail {
namespace {

/// A request whose new entries find no room among these takes an upload of its own.
constexpr int most_fresh_entries = 1 << 16;
constexpr int ints_of_row = sizeof(ListedRow) / sizeof(int);

}  // namespace

PageTables::PageTables(const PagedCacheOptions& options, int page_size, int max_pages, int sink_pages)
    : device_(options.device),
      requests_(options.requests),
      page_size_(page_size),
      max_pages_(max_pages),
      sink_pages_(sink_pages),
      padded_(options.padded),
      list_pages_(list_pages_kernel().load(*device_)),
      host_(fresh_at(requests_) + std::min(requests_ * max_pages, most_fresh_entries)),
      inbox_(device_array<int>(device_, host_.size())),
      known_(device_array<int>(device_, requests_ * max_pages)),
      indices_(device_array<int>(device_, requests_ * max_pages)) {
  const auto array = [&](int first, int size) { return Tensor(inbox_.get() + first, DType::int32, {size}); };
  batch_.live_requests = array(0, 1);
  (padded_ ? batch_.q_lens : batch_.q_indptr) = array(queries_at(), padded_ ? requests_ : requests_ + 1);
  batch_.page_indptr = array(indptr_at(), requests_ + 1);
  batch_.last_page_len = array(tails_at(), requests_);
  batch_.page_indices = Tensor(indices_.get(), DType::int32, {requests_ * max_pages});
  update({}, nullptr);
  device_->synchronize(nullptr);
}

int PageTables::fresh_at(std::size_t rows) const { return rows_at() + static_cast<int>(rows) * ints_of_row; }

void PageTables::update(std::span<const Row> rows, Stream stream) {
  write_lengths(rows);
  if (list_pages_) {
    send_new_entries(rows, stream);
    launch_listing(static_cast<int>(rows.size()), stream);
  } else {
    send_all_entries(rows, stream);
  }
}

void PageTables::write_lengths(std::span<const Row> rows) {
  const int live = host_[0] = static_cast<int>(rows.size());
  Sequence none;
  for (int i = 0; i < requests_; ++i) {
    const auto [sequence, q_len] = i < live ? rows[i] : Row{&none, 0};
    if (padded_) {
      host_[queries_at() + i] = q_len;
    } else {
      host_[queries_at() + i + 1] = host_[queries_at() + i] + q_len;
    }
    const int pages = static_cast<int>(sequence->pages.size());
    host_[indptr_at() + i + 1] = start_of(i) + pages;
    host_[tails_at() + i] = sequence->length - std::max(pages - 1, 0) * page_size_;
  }
}

void PageTables::send_new_entries(std::span<const Row> rows, Stream stream) {
  std::vector<Upload> uploads;
  const std::span fresh = std::span(host_).subspan(fresh_at(rows.size()));
  int used = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Sequence& held = *rows[i].sequence;
    const std::span added = std::span(held.pages).subspan(held.known_end);
    ListedRow row{.slot = *held.slot, .known_end = held.known_end, .fresh_at = used, .passed_end = held.kept_from};
    held.known_end = static_cast<int>(held.pages.size());
    if (used + added.size() <= fresh.size()) {
      std::ranges::copy(added, fresh.begin() + used);
      used += static_cast<int>(added.size());
    } else {
      uploads.push_back({known_.get() + row.slot * max_pages_ + row.known_end, added.data(), added.size_bytes()});
      row.known_end = held.known_end;
    }
    std::memcpy(&host_[rows_at() + i * ints_of_row], &row, sizeof row);
  }
  uploads.push_back({inbox_.get(), host_.data(), sizeof(int) * (fresh_at(rows.size()) + used)});
  device_->queue_uploads(uploads, stream);
}

void PageTables::launch_listing(int requests, Stream stream) const {
  const ListParams params{.rows = reinterpret_cast<const ListedRow*>(inbox_.get() + rows_at()),
                          .indptr = inbox_.get() + indptr_at(),
                          .fresh = inbox_.get() + fresh_at(requests),
                          .known = known_.get(),
                          .indices = indices_.get(),
                          .requests = requests,
                          .entries = start_of(requests),
                          .max_pages = max_pages_,
                          .sink_pages = sink_pages_};
  if (params.entries == 0) return;
  const int blocks = static_cast<int>(ceil_div<std::int64_t>(params.entries, listed_per_block));
  list_pages_->launch({.blocks = blocks, .params = &params, .params_bytes = sizeof params, .stream = stream});
}

void PageTables::send_all_entries(std::span<const Row> rows, Stream stream) {
  std::vector<int> table;
  for (const Row& row : rows) table.insert(table.end(), row.sequence->pages.begin(), row.sequence->pages.end());
  std::vector<Upload> uploads{{inbox_.get(), host_.data(), sizeof(int) * rows_at()}};
  if (!table.empty()) uploads.push_back({indices_.get(), table.data(), sizeof(int) * table.size()});
  device_->queue_uploads(uploads, stream);
}

}  // namespace attnjit::detail
