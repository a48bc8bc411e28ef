#include "reference/validate.h"

#include <cmath>
#include <limits>
#include <set>
#include <string_view>

#include "runtime/tensor_fields.h"
#include "spec/limits.h"
#include "spec/traits.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::reference {
namespace {

using detail::refuse;
namespace limits = detail::limits;

/// Returns the element.
int check_entry(const char* name, const Tensor& tensor, int index, std::int64_t low, std::int64_t high,
                std::string_view why) {
  const int value = get_int(tensor, {index});
  if (value < low || value > high) refuse("{}[{}] is {}; expected {} to {}, {}", name, index, value, low, high, why);
  return value;
}

void check_offsets(const char* name, const Tensor& offsets, int requests, const char* target, std::int64_t size) {
  const std::string why = formatted("since offsets never fall and the length of {} is {}", target, size);
  int previous = 0;
  for (int index = 0; index <= requests; ++index) previous = check_entry(name, offsets, index, previous, size, why);
}

int step(const Tensor& offsets, int n) { return get_int(offsets, {n + 1}) - get_int(offsets, {n}); }

void check_queries(const Problem& problem, int requests) {
  const Batch& batch = problem.batch;
  const Tensor& q = problem.args.q;
  if (batch.q_indptr) {
    check_offsets("q_indptr", batch.q_indptr, requests, "q", q.shape[0]);
    for (int n = 0; batch.q_lens && n < requests; ++n) {
      check_entry("q_lens", batch.q_lens, n, 0, step(batch.q_indptr, n), "which is what q_indptr leaves it");
    }
    return;
  }
  for (int n = 0; n < requests; ++n) check_entry("q_lens", batch.q_lens, n, 0, q.shape[1], "the padded length of q");
}

void check_keys(const Problem& problem, int requests) {
  const Batch& batch = problem.batch;
  const Tensor& k = problem.args.k;
  const std::int64_t page_size = problem.spec.page_size;
  if (batch.kv_indptr) check_offsets("kv_indptr", batch.kv_indptr, requests, "k", k.shape[0]);
  if (batch.page_indptr) {
    check_offsets("page_indptr", batch.page_indptr, requests, "page_indices", batch.page_indices.shape[0]);
  }

  for (int n = 0; n < requests; ++n) {
    std::int64_t kv_len = 0;
    if (batch.kv_indptr) {
      kv_len = step(batch.kv_indptr, n);
      if (batch.kv_lens)
        kv_len = check_entry("kv_lens", batch.kv_lens, n, 0, kv_len, "which is what kv_indptr leaves it");
    } else if (batch.page_table) {
      kv_len = check_entry("kv_lens", batch.kv_lens, n, 0, batch.page_table.shape[1] * page_size,
                           "which is what a row of page_table holds");
    } else if (batch.kv_lens) {
      kv_len = check_entry("kv_lens", batch.kv_lens, n, 0, k.shape[1], "which is what a row of k holds");
      if (kv_len == 0) continue;
      if (batch.cache_rows) check_entry("cache_rows", batch.cache_rows, n, 0, k.shape[0] - 1, "the rows of k");
      if (!batch.cache_rows && n >= k.shape[0]) refuse("k has {} rows; expected one for each request", k.shape[0]);
    } else if (const int pages = step(batch.page_indptr, n); pages > 0) {
      kv_len =
          (pages - 1) * page_size + check_entry("last_page_len", batch.last_page_len, n, 1, page_size, "the page size");
    }
    if (kv_len > limits::kv_len) refuse("request {} has {} keys; the limit is {}", n, kv_len, limits::kv_len);
  }
}

void check_positions(const Request& request) {
  for (int i = 0; i < request.q_len; ++i) {
    if (const int p = request.position(i); p < -limits::kv_len || p > limits::kv_len) {
      refuse("q_positions is {} for query {} of request {}; the limit is {}", p, i, request.index, limits::kv_len);
    }
  }
}

void check_pages(const Problem& problem, const Request& request, bool of_v) {
  const int page_size = problem.spec.page_size;
  const std::int64_t pages = (of_v ? problem.args.v : problem.args.k).shape[0];
  const char* table = problem.batch.page_table ? "page_table" : "page_indices";
  if (of_v && problem.batch.v_page_table) table = "v_page_table";
  for (const KeyRange range : request.seen_keys()) {
    for (int entry = range.begin / page_size; entry * page_size < range.end; ++entry) {
      if (const int page = request.page(entry * page_size, of_v); page < 0 || page >= pages) {
        refuse("{}: page {} of request {} has id {}; expected 0 to {}, since {} has {} pages", table, entry,
               request.index, page, pages - 1, of_v ? "v" : "k", pages);
      }
    }
  }
}

void check_mask(const Problem& problem, const std::vector<Request>& requests) {
  const Tensor& offsets = problem.args.mask_indptr;
  check_offsets("mask_indptr", offsets, static_cast<int>(requests.size()), "mask_bits",
                problem.args.mask_bits.shape[0]);
  for (const Request& request : requests) {
    const std::int64_t width = problem.spec.mask.custom == CustomMask::tail ? request.q_len : request.kv_len;
    const std::int64_t needed = detail::ceil_div<std::int64_t>(request.q_len * width, 8);
    const int given = step(offsets, request.index);
    if (given < needed) {
      refuse("mask_indptr gives request {} only {} bytes of mask_bits; its {} x {} bits need {}", request.index, given,
             request.q_len, width, needed);
    }
  }
}

void check_lists(const Problem& problem, const Request& request) {
  const auto [count, unit, per, queries] = *problem.spec.select;
  const AttentionArgs& args = problem.args;
  const int blocks = detail::ceil_div(request.q_len, queries), units = detail::ceil_div(request.kv_len, unit);
  if (queries > 1 && blocks > args.selected.shape[1]) {
    refuse("selected has {} query blocks; request {} needs {}", args.selected.shape[1], request.index, blocks);
  }
  const int lists = detail::select_lists(problem.spec);
  for (int n = 0; n < blocks * lists; ++n) {
    const int query = n / lists * queries, list = n % lists;
    const auto place = [&] { return formatted("list {} of query {} of request {}", list, query, request.index); };
    const int length = args.selected_lens ? get_int(request.list_rows(args.selected_lens), {n / lists, list}) : count;
    if (length < 0 || length > count) refuse("selected_lens is {} for {}; expected 0 to {}", length, place(), count);
    std::set<int> named;
    for (const int entry : request.entries(query, list * (problem.spec.heads / lists))) {
      if (entry >= units) refuse("selected has {} in {}; expected less than its {} units", entry, place(), units);
      if (entry >= 0 && !named.insert(entry).second)
        refuse("selected has {} twice in {}; expected once", entry, place());
    }
  }
}

void check_bias(const Tensor& bias, const Request& request) {
  const auto covers = [&](int dim, int length) { return bias.shape[dim] == 1 || bias.shape[dim] >= length; };
  if (request.q_len == 0 || (covers(2, request.q_len) && covers(3, request.kv_len))) return;
  refuse("bias is {}; request {} has {} queries and {} keys", describe(bias), request.index, request.q_len,
         request.kv_len);
}

void check_floats(std::string_view name, const Tensor& tensor, double lowest, const char* accepted) {
  const std::vector<double> all = values(tensor);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!(all[i] >= lowest && all[i] < INFINITY)) refuse("{}[{}] is {:g}; expected {}", name, i, all[i], accepted);
  }
}

}  // namespace

void validate_values(const Problem& problem) {
  const Batch& batch = problem.batch;
  const AttentionArgs& args = problem.args;
  int live = request_slots(batch);
  if (batch.live_requests) live = check_entry("live_requests", batch.live_requests, 0, 0, live, "the batch's requests");
  check_queries(problem, live);
  check_keys(problem, live);

  const std::vector<Request> requests = live_requests(problem);
  for (const Request& request : requests) {
    if (batch.q_positions) check_positions(request);
    if (args.selected) check_lists(problem, request);
    if (args.bias) check_bias(args.bias, request);
    if (problem.spec.page_size > 0) check_pages(problem, request, false);
    if (problem.spec.page_size > 0 && args.v) check_pages(problem, request, true);
  }
  if (args.mask_bits) check_mask(problem, requests);

  constexpr double least_positive = std::numeric_limits<float>::denorm_min();
  for (const auto& field : detail::tensor_fields<AttentionArgs>) {
    if (field.content != detail::Content::scale) continue;
    check_floats(field.name, field.of(args), least_positive, "a positive finite number");
  }
  check_floats("sinks", args.sinks, -INFINITY, "a finite number or -inf");
  check_floats("alibi_slopes", args.alibi_slopes, std::numeric_limits<float>::lowest(), "a finite number");
}

}  // namespace attnjit::reference
