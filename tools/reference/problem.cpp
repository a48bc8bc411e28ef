#include "reference/problem.h"

#include <algorithm>
#include <limits>

#include "runtime/tensor_fields.h"
#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::reference {
namespace {

std::int64_t floor_div(std::int64_t value, std::int64_t step) { return value / step - (value % step < 0 ? 1 : 0); }

/// The same keys as disjoint ranges in order.
std::vector<KeyRange> merged(std::vector<KeyRange> ranges) {
  std::erase_if(ranges, [](KeyRange range) { return range.begin >= range.end; });
  std::ranges::sort(ranges, {}, &KeyRange::begin);
  std::vector<KeyRange> disjoint;
  for (const KeyRange range : ranges) {
    if (disjoint.empty() || range.begin > disjoint.back().end) disjoint.push_back(range);
    disjoint.back().end = std::max(disjoint.back().end, range.end);
  }
  return disjoint;
}

KeyRange overlap(KeyRange a, KeyRange b) {
  const KeyRange both{std::max(a.begin, b.begin), std::min(a.end, b.end)};
  return both.begin < both.end ? both : KeyRange{};
}

std::vector<KeyRange> overlap(const std::vector<KeyRange>& some, const std::vector<KeyRange>& others) {
  std::vector<KeyRange> both;
  for (const KeyRange one : some) {
    for (const KeyRange other : others) both.push_back(overlap(one, other));
  }
  return merged(both);
}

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
    if (batch.q_lens) q_len = get_int(batch.q_lens, {index});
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
    if (batch.kv_lens) kv_len = get_int(batch.kv_lens, {index});
  } else {
    key_base_ = batch.cache_rows ? get_int(batch.cache_rows, {index}) : index;
    kv_len = get_int(batch.kv_lens, {index});
  }
}

Request::Request(const Problem& problem, int request) : Request(problem.spec, problem.batch, request) {
  args_ = &problem.args;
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

Tensor Request::list_rows(const Tensor& lists) const {
  const int queries = spec_->select->queries;
  return queries == 1 ? rows(lists) : lists.select(0, index).slice(0, 0, detail::ceil_div(q_len, queries));
}

std::vector<int> Request::entries(int i, int head) const {
  const int block = i / spec_->select->queries, list = head / (spec_->heads / detail::select_lists(*spec_));
  const Tensor all = list_rows(args_->selected);
  const Tensor& lens = args_->selected_lens;
  std::vector<int> own(lens ? get_int(list_rows(lens), {block, list}) : spec_->select->count);
  for (int n = 0; n < std::ssize(own); ++n) own[n] = get_int(all, {block, list, n});
  return own;
}

std::vector<KeyRange> Request::listed_keys() const {
  const auto [count, unit, per, queries] = *spec_->select;
  std::vector<bool> listed(detail::ceil_div(kv_len, unit));
  std::vector<KeyRange> ranges;
  for (int i = 0; i < q_len; i += queries) {
    for (int head = 0; head < spec_->heads; head += spec_->heads / detail::select_lists(*spec_)) {
      for (const int entry : entries(i, head)) {
        if (entry < 0 || entry >= std::ssize(listed) || listed[entry]) continue;
        listed[entry] = true;
        ranges.push_back({entry * unit, (entry + 1) * unit});
      }
    }
  }
  return merged(ranges);
}

KeyRange Request::own_range(int i) const {
  if (!batch_->key_ranges) return {0, kv_len};
  const Tensor ranges = rows(batch_->key_ranges);
  return overlap({get_int(ranges, {i, 0}), get_int(ranges, {i, 1})}, KeyRange{0, kv_len});
}

bool Request::sees(int i, int position, int j) const {
  const Mask& mask = spec_->mask;
  if (const KeyRange range = own_range(i); j < range.begin || j >= range.end) return false;
  if (mask.window_right && j > std::int64_t{position} + *mask.window_right) return false;
  if (mask.causal && j > i + kv_len - q_len) return false;
  if (mask.window && j <= std::int64_t{position} - *mask.window && j >= mask.sink_tokens.value_or(0)) return false;
  return !mask.chunk || j / *mask.chunk == floor_div(position, *mask.chunk);
}

std::array<KeyRange, 2> Request::visible_keys(int i) const {
  const Mask& mask = spec_->mask;
  const std::int64_t p = position(i);
  std::int64_t end = mask.causal ? i + kv_len - q_len + 1 : kv_len;
  if (mask.chunk) end = std::min(end, (floor_div(p, *mask.chunk) + 1) * *mask.chunk);
  if (mask.window_right) end = std::min(end, p + *mask.window_right + 1);
  const auto [sinks, rest] = keys_until(p, end);
  return {overlap(sinks, own_range(i)), overlap(rest, own_range(i))};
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
  Batch without_ranges = *batch_;
  without_ranges.key_ranges = {};
  const Request unranged(*spec_, without_ranges, index);
  std::vector<KeyRange> ranges;
  std::vector<KeyRange> visible;
  for (int i = 0; i < q_len; ++i) {
    for (const KeyRange range : batch_->q_positions ? keys_until(position(i), kv_len) : unranged.visible_keys(i)) {
      ranges.push_back(range);
    }
    for (const KeyRange range : visible_keys(i)) visible.push_back(range);
  }
  ranges = merged(ranges);
  if (batch_->key_ranges) {
    visible = merged(visible);
    if (visible.empty()) return {};
    ranges = overlap(ranges, {{visible.front().begin, visible.back().end}});
  }
  return args_ != nullptr && spec_->select ? overlap(ranges, listed_keys()) : ranges;
}

std::vector<Request> live_requests(const Spec& spec, const Batch& batch) {
  const int count = batch.live_requests ? get_int(batch.live_requests, {0}) : request_slots(batch);
  std::vector<Request> requests;
  requests.reserve(count);
  for (int index = 0; index < count; ++index) requests.emplace_back(spec, batch, index);
  return requests;
}

std::vector<Request> live_requests(const Problem& problem) {
  std::vector<Request> requests = live_requests(problem.spec, problem.batch);
  for (Request& request : requests) request = Request(problem, request.index);
  return requests;
}

int prefill_keys(const Problem& problem) {
  std::int64_t keys = 0;
  for (const Request& request : live_requests(problem)) keys += request.q_len > 1 ? request.kv_len : 0;
  return static_cast<int>(std::min<std::int64_t>(keys, std::numeric_limits<int>::max()));
}

}  // namespace attnjit::reference
