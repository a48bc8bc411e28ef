// What the launches of the cache operations and of merge share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/batch.h"
#include "runtime/program.h"
#include "runtime/tensor_fields.h"

namespace attnjit::detail {

#include "cache/params.h"

/// An int32 or int64 tensor as an int32 view of the same values, which must fit.
Tensor low_halves(std::string_view name, const Tensor& tensor, std::span<const Extent> shape);

/// Checks a dense int32 or int64 array.
IndexArray index_array(std::string_view name, const Tensor& tensor, Extent length);

/// Checks the offsets of a ragged tensor, and the batch's keys for as many requests. Its queries are not read.
BatchParams key_params(const Spec& spec, const Batch& batch, std::string_view name, const Tensor& offsets);

CacheParams cache_params(const Spec& spec, const Batch& batch, const CacheTensors& cache, const int* table,
                         Access access);

/// Checks `[tokens, channels]`, or `[requests, max_q_len, channels]` for a padded batch.
View row_view(std::string_view name, const Tensor& tensor, DType dtype, const Batch& batch, Extent channels,
              const Tensor& like = {});

/// How many heads, or rows, one warp of the program's kernel takes.
inline std::int64_t warp_rows(const Program& program) { return program.kernels.front().record.tile_rows; }

/// `warps` as a kernel counts them. Refuses a call that is too large for one launch.
int warp_count(std::int64_t warps);

/// Launches the program's one kernel.
void launch_warps(const Program& program, std::int64_t warps, const void* params, std::size_t bytes, Stream stream);

}  // namespace attnjit::detail
