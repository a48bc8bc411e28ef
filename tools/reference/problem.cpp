#include "reference/problem.h"

#include <algorithm>

#include "runtime/tensor_fields.h"

namespace attnjit::reference {
namespace {

std::int64_t floor_div(std::int64_t value, std::int64_t step) { return value / step - (value % step < 0 ? 1 : 0); }

}  // namespace

void for_each_tensor(Batch& batch, AttentionArgs& args,
                     const std::function<void(const std::string& name, Tensor& tensor)>& visit) {
  for (const auto& field : detail::tensor_fields<Batch>) visit(std::string(field.name), field.of(batch));
  for (const auto& field : detail::tensor_fields<AttentionArgs>) visit(std::string(field.name), field.of(args));
  for (NamedTensor& named : args.tensors) visit(named.name, named.tensor);
}

Request::Request(const Spec& spec, const Batch& batch, int request) : index(request), spec_(&spec), batch_(&batch) {
  if (batch.q_indptr) {
    first_query_ = get_int(batch.q_indptr, {index});
    q_len = get_int(batch.q_indptr, {index + 1}) - first_query_;
  } else {
    q_len = get_int(batch.q_lens, {index});
  }

  if (batch.page_indptr) {
    key_base_ = get_int(batch.page_indptr, {index});
    const int pages = get_int(batch.page_indptr, {index + 1}) - key_base_;
    kv_len = pages == 0 ? 0 : (pages - 1) * spec.page_size + get_int(batch.last_page_len, {index});
  } else if (batch.kv_indptr) {
    key_base_ = get_int(batch.kv_indptr, {index});
    kv_len = get_int(batch.kv_indptr, {index + 1}) - key_base_;
  } else {
    key_base_ = batch.cache_rows ? get_int(batch.cache_rows, {index}) : index;
    kv_len = get_int(batch.kv_lens, {index});
  }
}

Tensor Request::rows(const Tensor& per_token) const {
  const Tensor tokens = batch_->q_indptr ? per_token : per_token.select(0, index);
  return tokens.slice(0, first_query_, first_query_ + q_len);
}

int Request::position(int i) const {
  return batch_->q_positions ? get_int(rows(batch_->q_positions), {i}) : i + kv_len - q_len;
}

int Request::page(int j, bool of_v) const {
  const Tensor& k_table = batch_->page_indptr ? batch_->page_indices : batch_->page_table;
  const Tensor& table = of_v && batch_->v_page_table ? batch_->v_page_table : k_table;
  const int entry = j / spec_->page_size;
  return batch_->page_indptr ? get_int(table, {key_base_ + entry}) : get_int(table, {index, entry});
}

Tensor Request::key(const Tensor& cache, int j, bool of_v) const {
  if (spec_->page_size > 0) return cache.select(0, page(j, of_v)).select(0, j % spec_->page_size);
  return batch_->kv_indptr ? cache.select(0, key_base_ + j) : cache.select(0, key_base_).select(0, j);
}

bool Request::sees(int i, int position, int j) const {
  const Mask& mask = spec_->mask;
  if (mask.causal && j > i + kv_len - q_len) return false;
  if (mask.window && j <= std::int64_t{position} - *mask.window && j >= mask.sink_tokens.value_or(0)) return false;
  return !mask.chunk || j / *mask.chunk == floor_div(position, *mask.chunk);
}

std::array<KeyRange, 2> Request::visible_keys(int i) const {
  const Mask& mask = spec_->mask;
  const std::int64_t p = position(i);
  std::int64_t end = mask.causal ? i + kv_len - q_len + 1 : kv_len;
  if (mask.chunk) end = std::min(end, (floor_div(p, *mask.chunk) + 1) * *mask.chunk);
  return keys_until(p, end);
}

std::array<KeyRange, 2> Request::keys_until(std::int64_t p, std::int64_t end) const {
  const Mask& mask = spec_->mask;
  const std::int64_t begin = mask.chunk ? std::max<std::int64_t>(floor_div(p, *mask.chunk) * *mask.chunk, 0) : 0;
  const std::int64_t window_begin = mask.window ? std::max(begin, p - *mask.window + 1) : begin;
  const auto range = [](std::int64_t from, std::int64_t to) {
    return from < to ? KeyRange{static_cast<int>(from), static_cast<int>(to)} : KeyRange{};
  };
  return {range(begin, std::min({end, window_begin, std::int64_t{mask.sink_tokens.value_or(0)}})),
          range(window_begin, end)};
}

std::vector<KeyRange> Request::seen_keys() const {
  std::vector<KeyRange> ranges;
  for (int i = 0; i < q_len; ++i) {
    for (const KeyRange range : batch_->q_positions ? keys_until(position(i), kv_len) : visible_keys(i)) {
      if (range.begin < range.end) ranges.push_back(range);
    }
  }

  std::sort(ranges.begin(), ranges.end(), [](KeyRange a, KeyRange b) { return a.begin < b.begin; });
  std::vector<KeyRange> merged;
  for (const KeyRange range : ranges) {
    if (merged.empty() || range.begin > merged.back().end) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  return merged;
}

int request_slots(const Batch& batch) {
  return static_cast<int>(batch.q_indptr ? batch.q_indptr.shape[0] - 1 : batch.q_lens.shape[0]);
}

std::vector<Request> live_requests(const Spec& spec, const Batch& batch) {
  const int count = batch.live_requests ? get_int(batch.live_requests, {0}) : request_slots(batch);
  std::vector<Request> requests;
  requests.reserve(count);
  for (int index = 0; index < count; ++index) requests.emplace_back(spec, batch, index);
  return requests;
}

}  // namespace attnjit::reference
