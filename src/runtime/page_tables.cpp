#include "runtime/page_tables.h"

#include <algorithm>
#include <limits>

namespace attnjit::detail {

PageTables::PageTables(const PagedCacheOptions& options, int page_size, int max_pages)
    : device_(options.device), requests_(options.requests), page_size_(page_size), padded_(options.padded) {
  const std::int64_t entries = std::int64_t{requests_} * max_pages;
  data_ = {static_cast<int*>(device_->allocate(sizeof(int) * (pages_at() + 2 * entries))),
           [device = device_](int* data) { device->release(data); }};
  const auto array = [&](int first, std::int64_t size) { return Tensor(data_.get() + first, DType::int32, {size}); };
  batch_.live_requests = array(0, 1);
  (padded_ ? batch_.q_lens : batch_.q_indptr) = array(queries_at(), padded_ ? requests_ : requests_ + 1);
  batch_.page_indptr = array(indptr_at(), requests_ + 1);
  batch_.last_page_len = array(tails_at(), requests_);
  batch_.page_indices = array(pages_at(), entries);
  device_->fill(data_.get(), 0, sizeof(int) * pages_at(), nullptr);
  device_->synchronize(nullptr);
}

void PageTables::update(std::span<const Row> rows, Stream stream) {
  write_lengths(rows);
  const std::vector<Run> runs = unchanged_runs(rows);
  ++updates_;
  move(runs, stream);
  upload_around(runs, rows, stream);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Sequence& sequence = *rows[i].sequence;
    sequence.listed_in = updates_;
    sequence.listed_at = start_of(i);
    sequence.unchanged_begin = 0;
    sequence.unchanged_end = static_cast<int>(sequence.pages.size());
  }
}

void PageTables::write_lengths(std::span<const Row> rows) {
  host_.assign(pages_at(), 0);
  host_[0] = static_cast<int>(rows.size());
  Sequence none;
  for (int i = 0; i < requests_; ++i) {
    const auto [sequence, q_len] = i < host_[0] ? rows[i] : Row{&none, 0};
    if (padded_) {
      host_[queries_at() + i] = q_len;
    } else {
      host_[queries_at() + i + 1] = host_[queries_at() + i] + q_len;
    }
    host_[indptr_at() + i + 1] = start_of(i) + static_cast<int>(sequence->pages.size());
    host_[tails_at() + i] = sequence->length == 0 ? 0 : (sequence->length - 1) % page_size_ + 1;
  }
}

std::vector<PageTables::Run> PageTables::unchanged_runs(std::span<const Row> rows) const {
  constexpr int least_run = 8192;  // Uploading fewer entries takes less time than the driver calls that would spare it.
  std::vector<Run> runs;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Sequence& held = *rows[i].sequence;
    const Run run{held.listed_at + held.unchanged_begin, start_of(i) + held.unchanged_begin,
                  held.unchanged_end - held.unchanged_begin};
    if (held.listed_in != updates_ || run.count <= 0) continue;
    Run* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->from + last->count == run.from && last->to + last->count == run.to) {
      last->count += run.count;
    } else {
      runs.push_back(run);
    }
  }
  std::erase_if(runs, [](const Run& run) { return run.count < least_run; });
  return runs;
}

void PageTables::move(std::span<const Run> runs, Stream stream) {
  int begin = std::numeric_limits<int>::max();
  int end = 0;
  for (const auto& [from, to, count] : runs) {
    if (from == to) continue;
    begin = std::min(begin, from);
    end = std::max(end, from + count);
  }
  if (end == 0) return;
  int* table = data_.get() + pages_at();
  int* spare = table + batch_.page_indices.shape[0];
  device_->copy(spare + begin, table + begin, sizeof(int) * (end - begin), stream);
  for (const auto& [from, to, count] : runs) {
    if (from != to) device_->copy(table + to, spare + from, sizeof(int) * count, stream);
  }
}

void PageTables::upload_around(std::span<const Run> runs, std::span<const Row> rows, Stream stream) {
  std::size_t fresh = start_of(rows.size());
  for (const Run& run : runs) fresh -= run.count;
  host_.reserve(host_.size() + fresh);  // The uploads point into it.

  std::vector<Upload> uploads{{data_.get(), host_.data(), sizeof(int) * pages_at()}};
  int at = 0;
  std::size_t row = 0;
  const auto add_entries_until = [&](int end) {
    if (at > 0 && at < end) uploads.push_back({data_.get() + pages_at() + at, host_.data() + host_.size(), 0});
    uploads.back().bytes += sizeof(int) * (end - at);
    while (at < end) {
      while (start_of(row + 1) <= at) ++row;
      const auto first = rows[row].sequence->pages.begin() + (at - start_of(row));
      const int count = std::min(end, start_of(row + 1)) - at;
      host_.insert(host_.end(), first, first + count);
      at += count;
    }
  };
  for (const Run& run : runs) {
    add_entries_until(run.to);
    at += run.count;
  }
  add_entries_until(start_of(rows.size()));
  device_->queue_uploads(uploads, stream);
}

}  // namespace attnjit::detail
