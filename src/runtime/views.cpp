#include "runtime/views.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "spec/traits.h"
#include "support/fail.h"

namespace attnjit::detail {
namespace {

/// `row_dim` is the dimension of tokens. One before it is the outer dimension, and one after it that of heads.
View view_of(const Tensor& tensor, int row_dim) {
  const auto stride = [&](int dim) { return byte_stride(tensor, dim); };
  return {static_cast<char*>(tensor.data), stride(row_dim - 1), stride(row_dim), stride(row_dim + 1)};
}

/// Rows move in the widest pieces, up to 16 bytes, that divide them.
int row_alignment(const Tensor& tensor) {
  return static_cast<int>(std::gcd<std::int64_t>(16, tensor.shape[tensor.rank - 1] * element_bytes(tensor.dtype)));
}

CacheView cache_view(std::string_view name, const Tensor& tensor, const StoredPart& part, int alignment,
                     const Spec& spec, const Batch& batch) {
  const Extent channels{part.formula, part.channels};
  const Extent heads{"kv_heads", *spec.kv_heads};
  if (spec.page_size > 0) {
    check_tensor(name, tensor, part.dtype, {{"pages"}, {"page_size", spec.page_size}, heads, channels});
  } else if (batch.kv_indptr) {
    check_tensor(name, tensor, part.dtype, {{"kv_tokens"}, heads, channels});
  } else {
    check_tensor(name, tensor, part.dtype, {{"rows"}, {"max_len"}, heads, channels});
    if (!batch.cache_rows && !batch.live_requests && batch.kv_lens && tensor.shape[0] < batch.kv_lens.shape[0]) {
      refuse("{} has {} rows; accepted without cache_rows: at least one for each of the {} requests", name,
             tensor.shape[0], batch.kv_lens.shape[0]);
    }
  }
  check_rows(name, tensor, std::min(alignment, row_alignment(tensor)));
  return {view_of(tensor, tensor.rank - 3), static_cast<unsigned>(tensor.rank == 4 ? tensor.shape[0] : 1)};
}

}  // namespace

long long byte_stride(const Tensor& tensor, int dim) {
  const bool moves = dim >= 0 && dim < tensor.rank && tensor.shape[dim] > 1;
  return moves ? tensor.strides[dim] * element_bytes(tensor.dtype) : 0;
}

View token_view(std::string_view name, const Tensor& tensor, DType dtype, const Batch& batch,
                std::initializer_list<Extent> inner, const Tensor& like) {
  const bool padded = is_padded(batch);
  const int row_dim = padded ? 1 : 0;
  std::array<Extent, Tensor::max_rank> shape{};
  if (padded) shape[0] = {"requests", batch.q_lens.shape[0]};
  shape[row_dim] = {padded ? "max_q_len" : "tokens", like ? like.shape[row_dim] : Extent::any};
  std::ranges::copy(inner, shape.begin() + row_dim + 1);
  check_tensor(name, tensor, dtype, std::span(shape.data(), row_dim + 1 + inner.size()));
  if (inner.size() == 2) check_rows(name, tensor, row_alignment(tensor));
  return view_of(tensor, row_dim);
}

void check_same_keys(std::string_view name, const Tensor& tensor, std::string_view other_name, const Tensor& other) {
  for (int i = 0; i < tensor.rank - 2; ++i) {
    if (tensor.shape[i] != other.shape[i]) {
      refuse("{} has size {} in dimension {}; accepted: that of {}, {}", name, tensor.shape[i], i, other_name,
             other.shape[i]);
    }
  }
}

CacheViews cache_views(const Spec& spec, const Batch& batch, const CacheTensors& cache, Access access) {
  const Storage storage = storage_of(spec, cache.side);
  const auto view = [&](std::string_view name, const Tensor& tensor, const StoredPart& part, int alignment) {
    const CacheView checked = cache_view(name, tensor, part, alignment, spec, batch);
    check_same_keys(name, tensor, cache.name, cache.values);
    if (access == Access::write) check_distinct(name, tensor);
    return checked;
  };
  CacheViews views{view(cache.name, cache.values, storage.values, storage.alignment), {}, {}};
  const char* scales = cache.side == Side::k ? "k_block_scales" : "v_block_scales";
  if (storage.block_scales) {
    views.block_scales = view(scales, cache.block_scales, *storage.block_scales, 16);
  } else {
    check_absent(scales, cache.block_scales, "kv_dtype is not nvfp4, and the spec has no kv_scales");
  }
  if (spec.kv_scales) {
    check_absent(cache.side == Side::k ? "k_scale" : "v_scale", cache.scale,
                 "with kv_scales each row has scales of its own");
  }
  if (storage.tail) {
    views.tail = view("k_tail", cache.tail, *storage.tail, 16);
  } else {
    check_absent("k_tail", cache.tail, "the spec has no kv_scales.tail");
  }
  return views;
}

Scale head_factors(std::string_view name, const Tensor& tensor, int requests, Extent heads) {
  if (tensor.rank != 2) return {array_of<float>(name, tensor, DType::f32, heads), 0, heads.size > 1 ? 1 : 0};
  check_tensor(name, tensor, DType::f32, {or_one({"requests", requests}, tensor, 0), or_one(heads, tensor, 1)});
  const std::int64_t by_request = byte_stride(tensor, 0) / 4, by_head = byte_stride(tensor, 1) / 4;
  if (std::abs(by_request) * requests + std::abs(by_head) * heads.size > std::numeric_limits<int>::max()) {
    refuse("{} has strides [{}, {}]; accepted: those that span fewer than 2^31 elements", name, by_request, by_head);
  }
  return {static_cast<const float*>(tensor.data), static_cast<int>(by_request), static_cast<int>(by_head)};
}

Scale scale_param(std::string_view name, const Tensor& tensor, DType stored, const Spec& spec, int requests) {
  if (!tensor) return {};
  if (!quantised(stored)) {
    refuse("{} was given, but its tensor is {}; only quantised tensors take a scale", name, attnjit::name(stored));
  }
  return head_factors(name, tensor, requests, or_one({"1 or kv_heads", *spec.kv_heads}, tensor, tensor.rank - 1));
}

}  // namespace attnjit::detail
