#include "runtime/batch.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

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
  if (batch.q_lens) {
    check_absent("q_indptr", batch.q_indptr, "so was q_lens; give one of them");
    params.q_lens = indices("q_lens", batch.q_lens, {"requests"});
    requests = batch.q_lens.shape[0];
  } else {
    params.q_indptr = indices("q_indptr", batch.q_indptr, {"requests + 1"});
    requests = batch.q_indptr.shape[0] - 1;
  }
  if (requests < 0) refuse("q_indptr is empty; accepted: [requests + 1]");
  if (requests > limits::requests) refuse("the batch has {} requests; accepted: up to {}", requests, limits::requests);
  params.requests = static_cast<int>(requests);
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
  if (batch.kv_lens) {
    check_absent("kv_indptr", batch.kv_indptr, "so was kv_lens; give one of them");
    params.kv_lens = indices("kv_lens", batch.kv_lens, {"requests", params.requests});
    if (batch.cache_rows) params.cache_rows = indices("cache_rows", batch.cache_rows, {"requests", params.requests});
  } else {
    check_absent("cache_rows", batch.cache_rows, "it belongs to a linear cache, which takes kv_lens");
    params.kv_indptr = indices("kv_indptr", batch.kv_indptr, {"requests + 1", params.requests + 1});
  }
}

/// `row_dim` is the dimension of tokens. One before it is the outer dimension, and one after it that of heads.
View view_of(const Tensor& tensor, int row_dim) {
  const auto stride = [&](int dim) {
    const bool moves = dim >= 0 && dim < tensor.rank && tensor.shape[dim] > 1;
    return moves ? tensor.strides[dim] * element_bytes(tensor.dtype) : 0;
  };
  return {static_cast<char*>(tensor.data), stride(row_dim - 1), stride(row_dim), stride(row_dim + 1)};
}

/// Rows move in the widest pieces, up to 16 bytes, that divide them.
int row_alignment(const Tensor& tensor) {
  return static_cast<int>(std::gcd<std::int64_t>(16, tensor.shape[tensor.rank - 1] * element_bytes(tensor.dtype)));
}

}  // namespace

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
  return params;
}

View token_view(std::string_view name, const Tensor& tensor, DType dtype, const Batch& batch,
                std::initializer_list<Extent> inner, const Tensor& like) {
  const int row_dim = batch.q_lens ? 1 : 0;
  std::array<Extent, Tensor::max_rank> shape{};
  if (batch.q_lens) shape[0] = {"requests", batch.q_lens.shape[0]};
  shape[row_dim] = {batch.q_lens ? "max_q_len" : "tokens", like ? like.shape[row_dim] : Extent::any};
  std::ranges::copy(inner, shape.begin() + row_dim + 1);
  check_tensor(name, tensor, dtype, std::span(shape.data(), row_dim + 1 + inner.size()));
  if (inner.size() == 2) check_rows(name, tensor, row_alignment(tensor));
  return view_of(tensor, row_dim);
}

CacheView cache_view(std::string_view name, const Tensor& tensor, DType dtype, const Spec& spec, const Batch& batch,
                     Extent channels) {
  const Extent heads{"kv_heads", *spec.kv_heads};
  if (spec.page_size > 0) {
    check_tensor(name, tensor, dtype, {{"pages"}, {"page_size", spec.page_size}, heads, channels});
  } else if (batch.kv_indptr) {
    check_tensor(name, tensor, dtype, {{"kv_tokens"}, heads, channels});
  } else {
    check_tensor(name, tensor, dtype, {{"rows"}, {"max_len"}, heads, channels});
    if (!batch.cache_rows && !batch.live_requests && batch.kv_lens && tensor.shape[0] < batch.kv_lens.shape[0]) {
      refuse("{} has {} rows; accepted without cache_rows: at least one for each of the {} requests", name,
             tensor.shape[0], batch.kv_lens.shape[0]);
    }
  }
  check_rows(name, tensor, row_alignment(tensor));
  return {view_of(tensor, tensor.rank - 3), static_cast<unsigned>(tensor.rank == 4 ? tensor.shape[0] : 1)};
}

Scale scale_param(std::string_view name, const Tensor& tensor, DType stored, const Spec& spec) {
  if (!tensor) return {};
  if (!quantised(stored)) {
    refuse("{} was given, but its tensor is {}; only quantised tensors take a scale", name, attnjit::name(stored));
  }
  const bool single = tensor.rank == 1 && tensor.shape[0] == 1;
  const Extent length{"1 or kv_heads", single ? 1 : *spec.kv_heads};
  return {array_of<float>(name, tensor, DType::f32, length), single ? 0 : 1};
}

}  // namespace attnjit::detail
