#include "plan/format.h"

#include "spec/storage.h"
#include "spec/traits.h"

namespace attnjit::detail {

Constant format_choice(const Spec& spec) {
  const auto file = [](const char* path, const char* reason) { return Constant::file("FORMAT", path, reason); };
  if (spec.kv_scales) return file("formats/scaled.cuh", "each row of the cache has scales of its own");
  if (spec.kv_dtype == DType::nvfp4) return file("formats/nvfp4.cuh", "the cache has 4-bit codes with block scales");
  if (quantised(*spec.kv_dtype)) return file("formats/bytes.cuh", "the cache has a byte for each value");
  return file("formats/plain.cuh", "the cache holds the values themselves");
}

std::vector<Constant> format_facts(const Spec& spec) {
  const KvScales scales = spec.kv_scales.value_or(KvScales{});
  return {
      Constant::flag("ROW_SCALES", spec.kv_scales.has_value(), "whether a cache write works out each row's scales"),
      Constant::integer("SCALE_BLOCK", scales.block.value_or(0), "channels that share a scale; 0 is the whole row"),
      Constant::flag("E8M0_SCALES", scales.type == ScaleType::e8m0),
      Constant::integer("ROW_ALIGNMENT", storage_of(spec, Side::k).alignment, "of the cache, in bytes"),
      Constant::integer("TAIL", scales.tail, "the last channels of K, which stay BF16"),
  };
}

}  // namespace attnjit::detail
