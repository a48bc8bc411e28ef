// A batch's index tensors, read back from the device. Their shapes have been checked, but they may hold anything.
#pragma once

#include <cstdint>
#include <vector>

#include "attnjit/attention.h"
#include "runtime/debug/host_copy.h"
#include "runtime/program.h"
#include "runtime/views.h"
#include "spec/storage.h"

namespace attnjit::detail {

/// The keys, or the entries of a page table, from `begin` to `end - 1`.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  bool empty() const { return end <= begin; }
};

Interval overlap(Interval a, Interval b);

/// One request's values as they are given, whatever form its batch came in.
struct HostRequest {
  int index = 0;
  std::int64_t q_start = 0;  ///< 0 in a padded batch.
  std::int64_t q_len = 0;
  std::int64_t q_room = 0;    ///< What the next offset leaves it. With no offsets, `q_len`.
  std::int64_t kv_start = 0;  ///< Its first entry of a CSR table, or its first row of contiguous keys.
  std::int64_t kv_len = 0;
  std::int64_t kv_room = 0;  ///< Like `q_room`.
  std::int64_t last_page_len = 1;
  std::int64_t cache_row = 0;

  /// The keys that its queries bring.
  Interval new_keys() const { return overlap({kv_len - q_len, kv_len}, {0, kv_len}); }
};

class HostBatch {
 public:
  /// Waits for the stream. `q_indptr` may be int64. The program and the batch must outlive this.
  HostBatch(const Program& program, const Batch& batch, Stream stream);

  const Spec& spec() const { return spec_; }
  const Batch& batch() const { return batch_; }
  /// The value of `live_requests`, which may be out of range, or else `request_slots`.
  std::int64_t live_count() const { return live_count_; }
  /// The live ones.
  const std::vector<HostRequest>& requests() const { return requests_; }

  /// From the first key that the built-in masks show one of its queries to the last, without sink tokens. It is empty
  /// if the spec has ranges and the batch lacks them.
  Interval live_keys(const HostRequest& request) const;

  /// How many entries of the page table it may use.
  std::int64_t table_room(const HostRequest& request) const;
  /// The entries that hold these keys, as far as the table has them. A linear cache has one, for the request's row.
  Interval entries_of(const HostRequest& request, Interval keys) const;
  /// Where an entry is in the whole table.
  std::int64_t table_index(const HostRequest& request, std::int64_t entry) const;
  /// The page id at an entry, or the row of a linear cache.
  std::int64_t page(const HostRequest& request, std::int64_t entry, Side side) const;

 private:
  const Spec& spec_;
  const Batch& batch_;
  HostCopy k_table_, v_table_, q_positions_, key_ranges_;
  std::int64_t live_count_ = 0;
  std::vector<HostRequest> requests_;
};

}  // namespace attnjit::detail
