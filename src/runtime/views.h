// Checks single tensors, and gives the views through which kernels address them.
#pragma once

#include <string_view>

#include "attnjit/attention.h"
#include "attnjit/spec.h"
#include "runtime/checks.h"
#include "runtime/tensor_fields.h"
#include "spec/storage.h"

namespace attnjit::detail {

#include "common/batch.h"

inline bool is_padded(const Batch& batch) { return batch.q_lens && !batch.q_indptr; }

/// How many requests the batch's tensors have room for, live or not.
inline int request_slots(const Batch& batch) {
  return static_cast<int>(batch.q_indptr ? batch.q_indptr.shape[0] - 1 : batch.q_lens.shape[0]);
}

/// In bytes, and 0 for a dimension that the tensor lacks or that has one index.
long long byte_stride(const Tensor& tensor, int dim);

/// Checks a tensor with one row for each token: `[tokens, inner...]`, or `[requests, max_q_len, inner...]` for a
/// padded batch. If `like` is given, the leading sizes must be its own.
View token_view(std::string_view name, const Tensor& tensor, DType dtype, const Batch& batch,
                std::initializer_list<Extent> inner, const Tensor& like = {});

/// K or V of a cache, as a call names it.
struct CacheTensors {
  Side side;
  std::string_view name;
  Tensor values;
  Tensor scale{};  ///< Only to refuse it where rows have their own. `scale_param` checks the rest.
  Tensor block_scales{};
  Tensor tail{};
};

struct CacheViews {
  CacheView values, block_scales, tail;
};

/// Checks the tensors, in the form that the spec and the batch call for.
CacheViews cache_views(const Spec& spec, const Batch& batch, const CacheTensors& cache, Access access);

/// Both tensors of a cache hold the same number of keys.
void check_same_keys(std::string_view name, const Tensor& tensor, std::string_view other_name, const Tensor& other);

/// Checks f32 `[heads]` or `[requests, heads]`, where a size of 1 is broadcast.
Scale head_factors(std::string_view name, const Tensor& tensor, int requests, Extent heads);

/// Checks the optional scale of a tensor that is stored as `stored`.
Scale scale_param(std::string_view name, const Tensor& tensor, DType stored, const Spec& spec, int requests);

}  // namespace attnjit::detail
