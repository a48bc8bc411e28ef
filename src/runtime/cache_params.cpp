#include "runtime/cache_params.h"

#include "support/arithmetic.h"
#include "support/fail.h"

namespace attnjit::detail {

Tensor low_halves(std::string_view name, const Tensor& tensor, std::span<const Extent> shape) {
  const bool wide = tensor.dtype == DType::int64;
  if (tensor && !wide && tensor.dtype != DType::int32) {
    refuse("{} has dtype {}; accepted: int32 or int64", name, attnjit::name(tensor.dtype));
  }
  check_tensor(name, tensor, wide ? DType::int64 : DType::int32, shape);
  Tensor halves = tensor;
  halves.dtype = DType::int32;
  for (std::int64_t& stride : halves.strides) stride *= wide ? 2 : 1;
  return halves;
}

IndexArray index_array(std::string_view name, const Tensor& tensor, Extent length) {
  low_halves(name, tensor, {&length, 1});
  check_dense(name, tensor);
  return {static_cast<const int*>(tensor.data), tensor.dtype == DType::int64 ? 2 : 1};
}

BatchParams key_params(const Spec& spec, const Batch& batch, std::string_view name, const Tensor& offsets) {
  index_array(name, offsets, {"requests + 1"});
  if (offsets.shape[0] == 0) refuse("{} is empty; accepted: [requests + 1]", name);
  Batch keys = batch;
  keys.q_indptr = Tensor(offsets.data, DType::int32, {offsets.shape[0]});  // Only to count the requests.
  keys.q_lens = keys.q_positions = keys.key_ranges = {};
  BatchParams params = batch_params(spec, keys);
  params.q_indptr = nullptr;
  return params;
}

CacheParams cache_params(const Spec& spec, const Batch& batch, const CacheTensors& cache, const int* table,
                         Access access) {
  const CacheViews views = cache_views(spec, batch, cache, access);
  return {views.values, views.block_scales, table, static_cast<int>(cache.values.shape[cache.values.rank - 3]),
          views.tail};
}

View row_view(std::string_view name, const Tensor& tensor, DType dtype, const Batch& batch, Extent channels,
              const Tensor& like) {
  const View view = token_view(name, tensor, dtype, batch, {channels}, like);
  check_rows(name, tensor, 16);
  return {view.data, view.outer, view.row, 0};
}

int warp_count(std::int64_t warps) {
  constexpr int limit = 1 << 26;
  if (warps > limit)
    refuse("the tensors need {} warps; accepted: up to {}, so pass fewer tokens at once", warps, limit);
  return static_cast<int>(warps);
}

void launch_warps(const Program& program, std::int64_t warps, const void* params, std::size_t bytes, Stream stream) {
  const LoadedKernel& kernel = program.kernels.front();
  if (warps == 0) return;
  kernel.function->launch({.blocks = ceil_div(warp_count(warps), kernel.record.threads / 32),
                           .params = params,
                           .params_bytes = bytes,
                           .order = program.supported(Order::early),
                           .stream = stream});
}

}  // namespace attnjit::detail
