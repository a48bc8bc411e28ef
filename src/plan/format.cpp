#include "plan/format.h"

namespace attnjit::detail {

Format format_of(const Spec& spec) {
  const DType stored = *spec.kv_dtype;
  if (stored == DType::nvfp4) return {"formats/nvfp4.cuh", "the cache has 4-bit codes with block scales", 4, 16};
  if (bits(stored) == 8) return {"formats/bytes.cuh", "the cache has a byte for each value", 8};
  return {"formats/plain.cuh", "the cache holds the values themselves", bits(stored)};
}

}  // namespace attnjit::detail
