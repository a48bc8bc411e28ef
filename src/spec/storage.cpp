#include "spec/storage.h"

#include "spec/traits.h"
#include "support/arithmetic.h"

namespace attnjit::detail {

Storage storage_of(const Spec& spec, Side side) {
  const bool k = side == Side::k;
  const int dim = k ? spec.head_dim : *spec.v_head_dim;
  if (spec.kv_dtype == DType::nvfp4) {
    return {{DType::uint8, dim / 2, k ? "head_dim / 2" : "v_head_dim / 2"},
            StoredPart{DType::fp8_e4m3, dim / 16, k ? "head_dim / 16" : "v_head_dim / 16"}};
  }
  Storage storage{{*spec.kv_dtype, dim, k ? "head_dim" : "v_head_dim"}};
  if (!spec.kv_scales) return storage;

  const auto [block, type, tail] = *spec.kv_scales;
  if (k && tail > 0) {
    storage.values = {*spec.kv_dtype, dim - tail, "head_dim - kv_scales.tail"};
    storage.tail = {DType::bf16, tail, "kv_scales.tail"};
  }
  const int blocks = block ? ceil_div(storage.values.channels, *block) : 1;
  storage.block_scales = type == ScaleType::f32 ? StoredPart{DType::f32, blocks, "blocks"}
                                                : StoredPart{DType::uint8, round_up(blocks, 4), "blocks, padded to 4"};
  if (!block) storage.alignment = 4;
  return storage;
}

int key_bytes(const Spec& spec) {
  return storage_of(spec, Side::k).row_bytes() + (spec.shared_kv ? 0 : storage_of(spec, Side::v).row_bytes());
}

Spec index_cache_of(const Spec& spec) {
  const Indexer& indexer = *spec.indexer;
  const bool fp8 = indexer.dtype == DType::fp8_e4m3;
  Spec cache{.heads = indexer.heads,
             .kv_heads = 1,
             .head_dim = indexer.head_dim,
             .dtype = fp8 ? *spec.out_dtype : indexer.dtype,
             .kv_dtype = indexer.dtype,
             .page_size = spec.page_size / index_row_keys(spec),
             .shared_kv = true};
  if (fp8) cache.kv_scales.emplace();
  return cache;
}

}  // namespace attnjit::detail
