// A PagedCache's batch on the device, in CSR form.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "attnjit/paged_cache.h"
#include "runtime/device.h"
#include "runtime/sequence.h"

namespace attnjit::detail {

class PageTables {
 public:
  struct Row {
    Sequence* sequence;
    int q_len;
  };

  PageTables(const PagedCacheOptions& options, int page_size, int max_pages);

  const Batch& batch() const { return batch_; }

  /// Lists these requests, and leaves the rest empty. Long runs of entries that the device has are not sent again.
  void update(std::span<const Row> rows, Stream stream);

 private:
  /// Entries of the last table that the next one has too.
  struct Run {
    int from, to, count;
  };

  void write_lengths(std::span<const Row> rows);
  std::vector<Run> unchanged_runs(std::span<const Row> rows) const;
  void move(std::span<const Run> runs, Stream stream);
  void upload_around(std::span<const Run> runs, std::span<const Row> rows, Stream stream);

  // One allocation holds the live count, then these, and last a spare table through which runs move.
  static int queries_at() { return 1; }
  int indptr_at() const { return queries_at() + requests_ + 1; }
  int tails_at() const { return indptr_at() + requests_ + 1; }
  int pages_at() const { return tails_at() + requests_; }
  int start_of(std::size_t row) const { return host_[indptr_at() + row]; }

  std::shared_ptr<Device> device_;
  int requests_;
  int page_size_;
  bool padded_;
  std::shared_ptr<int> data_;
  std::vector<int> host_;  ///< All that precedes the table, and then the entries to upload.
  std::int64_t updates_ = 0;
  Batch batch_;
};

}  // namespace attnjit::detail
