// One attention call, held on the host.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "reference/host_tensor.h"
#include "runtime/views.h"

namespace attnjit::reference {

/// The product's own argument structs, with tensors that point into `memory`.
struct Problem {
  Spec spec;  ///< Resolved.
  Batch batch{};
  AttentionArgs args{};
  Capacity capacity{};
  HostMemory memory{};
};

/// Visits every field that is a tensor, whether it is given or not, and then the hooks' tensors.
void for_each_tensor(Batch& batch, AttentionArgs& args,
                     const std::function<void(const std::string& name, Tensor& tensor)>& visit);

/// The keys from `begin` to `end - 1`.
struct KeyRange {
  int begin = 0;
  int end = 0;
};

/// One live request of a host batch. It hides which query form and key form the batch has.
class Request {
 public:
  /// The batch must outlive the request.
  Request(const Spec& spec, const Batch& batch, int request);
  /// One that also knows its lists of `select`.
  Request(const Problem& problem, int request);

  int index = 0;
  int q_len = 0;
  int kv_len = 0;

  /// This request's `[q_len, ...]` part of `q`, `out`, `lse` or `q_positions`.
  Tensor rows(const Tensor& per_token) const;
  /// Where query `i` is, by `q_positions` if they are given.
  int position(int i) const;

  /// The entry of the page table, or of V's own, that holds key `j`.
  int page(int j, bool of_v = false) const;
  /// The `[kv_heads, channels]` part of a cache that holds key `j`.
  Tensor key(const Tensor& cache, int j, bool of_v = false) const;

  /// This request's `[query blocks, lists, ...]` part of `selected` or `selected_lens`.
  Tensor list_rows(const Tensor& lists) const;
  /// The entries that a head of query `i` has in `selected`, as far as the list's length.
  std::vector<int> entries(int i, int head) const;

  /// The built-in masks: causal, the windows, chunk and range.
  bool sees(int i, int position, int j) const;
  /// The same for all keys at once: the sink tokens outside the window, and the rest. Either may be empty.
  std::array<KeyRange, 2> visible_keys(int i) const;
  /// The keys that at least one query sees by the built-in masks, as disjoint ranges in order. With `q_positions`,
  /// all keys from the lowest position's window or chunk on count, since a kernel may read them. So do all
  /// between the first and the last that ranges leave. With lists, only listed keys count.
  std::vector<KeyRange> seen_keys() const;

 private:
  /// The sink tokens and the window of position `p`, from its chunk's start to `end`.
  std::array<KeyRange, 2> keys_until(std::int64_t p, std::int64_t end) const;

  KeyRange own_range(int i) const;
  std::vector<KeyRange> listed_keys() const;

  const AttentionArgs* args_ = nullptr;
  const Spec* spec_;
  const Batch* batch_;
  int first_query_ = 0;  ///< In ragged tensors.
  int key_base_ = 0;     ///< The first CSR entry, the first contiguous row, or the row of a linear cache.
};

using detail::request_slots;
std::vector<Request> live_requests(const Spec& spec, const Batch& batch);
std::vector<Request> live_requests(const Problem& problem);

/// The value of `Capacity::prefill_keys` that the batch needs.
int prefill_keys(const Problem& problem);

}  // namespace attnjit::reference
