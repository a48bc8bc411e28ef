#include "runtime/debug/host_batch.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace attnjit::detail {
namespace {

/// What the rules that follow from positions show query `i`.
Interval keys_by_position(const Mask& mask, const HostRequest& request, std::int64_t i, std::int64_t position) {
  Interval keys{0, mask.causal ? request.kv_len - request.q_len + i + 1 : request.kv_len};
  if (mask.window) keys.begin = std::max(keys.begin, position - *mask.window + 1);
  if (mask.window_right) keys.end = std::min(keys.end, position + *mask.window_right + 1);
  if (!mask.chunk) return keys;
  const std::int64_t first = position / *mask.chunk * *mask.chunk;
  return overlap(keys, position < 0 ? Interval{} : Interval{first, first + *mask.chunk});
}

}  // namespace

Interval overlap(Interval a, Interval b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

HostBatch::HostBatch(const Program& program, const Batch& batch, Stream stream) : spec_(program.spec), batch_(batch) {
  const auto read = [&](const Tensor& tensor) { return HostCopy(*program.device, tensor, stream); };
  k_table_ = read(batch.page_table ? batch.page_table : batch.page_indices);
  v_table_ = read(batch.v_page_table);
  q_positions_ = read(batch.q_positions);
  key_ranges_ = read(batch.key_ranges);
  live_count_ = batch.live_requests ? read(batch.live_requests)[0] : request_slots(batch);

  const HostCopy q_offsets = read(batch.q_indptr), q_lens = read(batch.q_lens);
  const HostCopy kv_offsets = read(batch.page_indptr ? batch.page_indptr : batch.kv_indptr);
  const HostCopy kv_lens = read(batch.kv_lens), last_page_len = read(batch.last_page_len);
  const HostCopy cache_rows = read(batch.cache_rows);
  for (int n = 0; n < std::min<std::int64_t>(live_count_, request_slots(batch)); ++n) {
    HostRequest request{.index = n, .cache_row = cache_rows ? cache_rows[n] : n};
    request.q_start = q_offsets ? q_offsets[n] : 0;
    request.q_room = q_offsets ? q_offsets[n + 1] - q_offsets[n] : q_lens[n];
    request.q_len = q_lens ? q_lens[n] : request.q_room;
    request.kv_start = kv_offsets ? kv_offsets[n] : 0;
    request.kv_room = kv_offsets ? kv_offsets[n + 1] - kv_offsets[n] : kv_lens[n];
    if (last_page_len && request.kv_room > 0) {
      request.last_page_len = last_page_len[n];
      request.kv_room = (request.kv_room - 1) * spec_.page_size + request.last_page_len;
    }
    request.kv_len = kv_lens ? kv_lens[n] : request.kv_room;
    requests_.push_back(request);
  }
}

Interval HostBatch::live_keys(const HostRequest& request) const {
  const auto rows_of = [&](const HostCopy& per_token) { return per_token.view().shape[batch_.q_indptr ? 0 : 1]; };
  const auto row = [&](const HostCopy& per_token, std::int64_t i) {
    return i + (batch_.q_indptr ? request.q_start : request.index * rows_of(per_token));
  };
  const auto covers = [&](const HostCopy& per_token) {
    return request.q_start >= 0 && request.q_start + request.q_len <= rows_of(per_token);
  };
  const bool ranged = spec_.mask.range;
  if ((ranged && !covers(key_ranges_)) || (q_positions_ && !covers(q_positions_))) return {};

  Interval live{request.kv_len, 0};
  // With no values of their own, the first query and the last bound the others.
  const std::int64_t step = ranged || q_positions_ ? 1 : std::max<std::int64_t>(request.q_len - 1, 1);
  for (std::int64_t i = 0; i < request.q_len; i += step) {
    const std::int64_t position =
        q_positions_ ? q_positions_[row(q_positions_, i)] : request.kv_len - request.q_len + i;
    Interval own = overlap(keys_by_position(spec_.mask, request, i, position), {0, request.kv_len});
    if (ranged) own = overlap(own, {key_ranges_[2 * row(key_ranges_, i)], key_ranges_[2 * row(key_ranges_, i) + 1]});
    if (!ranged || !own.empty()) live = {std::min(live.begin, own.begin), std::max(live.end, own.end)};
  }
  return live.empty() ? Interval{} : live;
}

std::int64_t HostBatch::table_room(const HostRequest& request) const {
  if (batch_.page_table) return batch_.page_table.shape[1];
  return request.kv_start < 0 ? 0 : batch_.page_indices.shape[0] - request.kv_start;
}

Interval HostBatch::entries_of(const HostRequest& request, Interval keys) const {
  if (keys.empty() || batch_.kv_indptr) return {};
  const std::int64_t page_size = spec_.page_size;
  if (page_size == 0) return {0, 1};
  return overlap({keys.begin / page_size, ceil_div(keys.end, page_size)}, {0, table_room(request)});
}

std::int64_t HostBatch::table_index(const HostRequest& request, std::int64_t entry) const {
  return entry + (batch_.page_table ? request.index * batch_.page_table.shape[1] : request.kv_start);
}

std::int64_t HostBatch::page(const HostRequest& request, std::int64_t entry, Side side) const {
  if (spec_.page_size == 0) return request.cache_row;
  return (side == Side::v && v_table_ ? v_table_ : k_table_)[table_index(request, entry)];
}

}  // namespace attnjit::detail
