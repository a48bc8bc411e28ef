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

  PageTables(const PagedCacheOptions& options, int page_size, int max_pages, int sink_pages);

  const Batch& batch() const { return batch_; }

  /// Lists these requests, and leaves the rest empty. Only the entries that the device lacks are sent.
  void update(std::span<const Row> rows, Stream stream);

 private:
  void write_lengths(std::span<const Row> rows);
  void send_new_entries(std::span<const Row> rows, Stream stream);
  void launch_listing(int requests, Stream stream) const;
  /// For a device that cannot load the kernel.
  void send_all_entries(std::span<const Row> rows, Stream stream);

  // One upload brings the live count, then these.
  static int queries_at() { return 1; }
  int indptr_at() const { return queries_at() + requests_ + 1; }
  int tails_at() const { return indptr_at() + requests_ + 1; }
  int rows_at() const { return tails_at() + requests_; }
  int fresh_at(std::size_t rows) const;
  int start_of(std::size_t row) const { return host_[indptr_at() + row]; }

  std::shared_ptr<Device> device_;
  int requests_;
  int page_size_;
  int max_pages_;
  int sink_pages_;
  bool padded_;
  std::unique_ptr<Function> list_pages_;
  std::vector<int> host_;  ///< What goes to `inbox_`.
  std::shared_ptr<int> inbox_;
  std::shared_ptr<int> known_;    ///< `[requests, max_pages]`: the entries of each slot.
  std::shared_ptr<int> indices_;  ///< The batch's.
  Batch batch_;
};

}  // namespace attnjit::detail
