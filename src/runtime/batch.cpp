#include "runtime/batch.h"

#include <limits>

#include "spec/limits.h"
#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

const int* indices(std::string_view name, const Tensor& tensor, Extent length) {
  return array_of<int>(name, tensor, DType::int32, length);
}

void read_query_lengths(const Batch& batch, BatchParams& params) {
  std::int64_t requests = 0;
  if (is_padded(batch)) {
    indices("q_lens", batch.q_lens, {"requests"});
    requests = batch.q_lens.shape[0];
  } else {
    params.q_indptr = indices("q_indptr", batch.q_indptr, {"requests + 1"});
    requests = batch.q_indptr.shape[0] - 1;
  }
  if (requests < 0) refuse("q_indptr is empty; accepted: [requests + 1]");
  if (requests > limits::requests) refuse("the batch has {} requests; accepted: up to {}", requests, limits::requests);
  params.requests = static_cast<int>(requests);
  if (batch.q_lens) params.q_lens = indices("q_lens", batch.q_lens, {"requests", requests});
}

void refuse_csr(const Batch& batch, std::string_view why) {
  check_absent("page_indptr", batch.page_indptr, why);
  check_absent("page_indices", batch.page_indices, why);
  check_absent("last_page_len", batch.last_page_len, why);
}

void read_block_table(const Batch& batch, BatchParams& params) {
  refuse_csr(batch, "so was page_table; give one form of table");
  const Tensor& table = batch.page_table;
  check_tensor("page_table", table, DType::int32, {{"requests", params.requests}, {"max_pages"}});
  check_rows("page_table", table, 4);
  const std::int64_t stride = params.requests > 1 && table.shape[1] > 0 ? table.strides[0] : 0;
  if (stride * params.requests > std::numeric_limits<int>::max()) {
    refuse("page_table spans {} entries; accepted: fewer than 2^31", stride * params.requests);
  }
  params.k_table = static_cast<const int*>(table.data);
  params.table_stride = static_cast<int>(stride);
  params.table_entries = static_cast<int>(table.shape[1]);
  params.kv_lens = indices("kv_lens", batch.kv_lens, {"requests", params.requests});
  if (const Tensor& own = batch.v_page_table) {
    check_tensor("v_page_table", own, DType::int32, {{"requests", params.requests}, {"max_pages", table.shape[1]}});
    check_rows("v_page_table", own, 4);
    if (params.requests > 1 && own.elements() > 0 && own.strides[0] != stride) {
      refuse("v_page_table has row stride {}; accepted: that of page_table, {}", own.strides[0], stride);
    }
  }
}

void read_csr_table(const Batch& batch, BatchParams& params) {
  check_absent("kv_lens", batch.kv_lens, "a CSR table gives the lengths itself");
  params.page_indptr = indices("page_indptr", batch.page_indptr, {"requests + 1", params.requests + 1});
  params.k_table = indices("page_indices", batch.page_indices, {"pages"});
  params.table_entries = static_cast<int>(batch.page_indices.shape[0]);
  params.last_page_len = indices("last_page_len", batch.last_page_len, {"requests", params.requests});
  if (batch.v_page_table) indices("v_page_table", batch.v_page_table, {"pages", batch.page_indices.shape[0]});
}

void read_paged(const Spec& spec, const Batch& batch, BatchParams& params) {
  constexpr std::string_view why = "the spec has a page_size; give page_table and kv_lens, or a CSR table";
  check_absent("kv_indptr", batch.kv_indptr, why);
  check_absent("cache_rows", batch.cache_rows, why);
  if (spec.shared_kv) check_absent("v_page_table", batch.v_page_table, "the spec has shared_kv");
  if (batch.page_table || !(batch.page_indptr || batch.page_indices)) {
    read_block_table(batch, params);
  } else {
    read_csr_table(batch, params);
  }
  params.v_table = batch.v_page_table ? static_cast<const int*>(batch.v_page_table.data) : params.k_table;
}

void read_unpaged(const Batch& batch, BatchParams& params) {
  constexpr std::string_view why = "page_size is 0; give kv_indptr, or kv_lens for a linear cache";
  refuse_csr(batch, why);
  check_absent("page_table", batch.page_table, why);
  check_absent("v_page_table", batch.v_page_table, why);
  if (batch.kv_lens) params.kv_lens = indices("kv_lens", batch.kv_lens, {"requests", params.requests});
  if (batch.kv_lens && !batch.kv_indptr) {
    if (batch.cache_rows) params.cache_rows = indices("cache_rows", batch.cache_rows, {"requests", params.requests});
  } else {
    check_absent("cache_rows", batch.cache_rows, "it belongs to a linear cache, which takes kv_lens and no kv_indptr");
    params.kv_indptr = indices("kv_indptr", batch.kv_indptr, {"requests + 1", params.requests + 1});
  }
}

}  // namespace

void check_key_ranges(const Spec& spec, const Batch& batch, const Tensor& like) {
  if (spec.mask.range) {
    token_view("key_ranges", batch.key_ranges, DType::int32, batch, {{"first and end", 2}}, like);
  } else {
    check_absent("key_ranges", batch.key_ranges, "the spec has no mask.range");
  }
}

void check_query_inputs(const Spec& spec, const Batch& batch) {
  if (!uses_positions(spec) && !rotates_on_write(spec)) {
    check_absent("q_positions", batch.q_positions, "the spec has no window, chunk, ALiBi, RoPE or hook");
  }
  check_key_ranges(spec, batch);
}

BatchParams batch_params(const Spec& spec, const Batch& batch) {
  BatchParams params{};
  read_query_lengths(batch, params);
  if (spec.page_size > 0) {
    read_paged(spec, batch, params);
  } else {
    read_unpaged(batch, params);
  }
  if (batch.live_requests) params.live_requests = indices("live_requests", batch.live_requests, {"count", 1});
  if (const Tensor& positions = batch.q_positions) {
    const View view = token_view("q_positions", positions, DType::int32, batch, {});
    params.position_rows = static_cast<int>(positions.shape[positions.rank - 1]);
    if (params.position_rows > 0) params.q_positions = view;
  }
  if (const Tensor& ranges = batch.key_ranges) {
    params.key_ranges = token_view("key_ranges", ranges, DType::int32, batch, {{"first and end", 2}});
    params.range_rows = static_cast<int>(ranges.shape[ranges.rank - 2]);
  }
  return params;
}

}  // namespace attnjit::detail
