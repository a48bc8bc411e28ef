#include <algorithm>

#include "attnjit/model.h"
#include "support/fail.h"

namespace attnjit {
namespace {

void shard(Spec& spec, int gpus) {
  const int kv_heads = *spec.kv_heads;
  if (gpus < 1 || spec.heads % gpus != 0 || (kv_heads % gpus != 0 && gpus % kv_heads != 0)) {
    detail::refuse("tensor_parallel is {}; it must divide the {} heads, and divide or be a multiple of the {} KV heads",
                   gpus, spec.heads, kv_heads);
  }
  spec.heads /= gpus;
  spec.kv_heads = std::max(kv_heads / gpus, 1);
}

void change_dtype(Spec& spec, DType dtype) {
  const DType unquantised = spec.dtype == DType::fp8_e4m3 ? DType::bf16 : spec.dtype;
  if (spec.kv_dtype == spec.dtype) spec.kv_dtype.reset();
  if (spec.out_dtype == unquantised) spec.out_dtype.reset();
  if (spec.append.input_dtype == unquantised) spec.append.input_dtype.reset();
  spec.dtype = dtype;
}

}  // namespace

Spec Deployment::apply(const Spec& spec) const {
  Spec deployed = spec.resolved();
  shard(deployed, tensor_parallel);
  if (page_size) deployed.page_size = *page_size;
  if (dtype) change_dtype(deployed, *dtype);
  if (kv_dtype) deployed.kv_dtype = kv_dtype;
  if (max_positions) deployed.position_encoding.max_positions = max_positions;
  return deployed.resolved();
}

}  // namespace attnjit
