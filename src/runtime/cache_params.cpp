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
  const Tensor& values = cache.values;
  CacheParams params{};
  if (*spec.kv_dtype == DType::nvfp4) {
    const Tensor& scales = cache.block_scales;
    params.values =
        cache_view(cache.name, values, DType::uint8, spec, batch, {"channels / 2", cache.channels.size / 2});
    params.block_scales = cache_view(cache.scales_name, scales, DType::fp8_e4m3, spec, batch,
                                     {"channels / 16", cache.channels.size / 16});
    for (int dim = 0; dim < values.rank - 2; ++dim) {
      if (scales.shape[dim] != values.shape[dim]) {
        refuse("{} has size {} in dimension {}; accepted: that of {}, {}", cache.scales_name, scales.shape[dim], dim,
               cache.name, values.shape[dim]);
      }
    }
    if (access == Access::write) check_distinct(cache.scales_name, scales);
  } else {
    params.values = cache_view(cache.name, values, *spec.kv_dtype, spec, batch, cache.channels);
    check_absent(cache.scales_name, cache.block_scales, "kv_dtype is not nvfp4");
  }
  if (access == Access::write) check_distinct(cache.name, values);
  params.table = table;
  params.rows = static_cast<int>(values.shape[values.rank - 3]);
  return params;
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
