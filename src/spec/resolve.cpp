#include <bit>
#include <cmath>
#include <numeric>

#include "attnjit/spec.h"
#include "spec/checks.h"
#include "spec/limits.h"
#include "spec/traits.h"

namespace attnjit {
namespace detail {
namespace {

void check_head_dim(std::string_view field, int value, std::string_view otherwise = "") {
  if (value < 8 || value > limits::head_dim || value % 8 != 0) {
    reject("{} is {}; it must be a multiple of 8 from 8 to {}{}", field, value, limits::head_dim, otherwise);
  }
}

void resolve_shape(Spec& spec) {
  const int kv_heads = *(spec.kv_heads = spec.kv_heads.value_or(spec.heads));
  const int v_head_dim = *(spec.v_head_dim = spec.v_head_dim.value_or(spec.head_dim));
  check_range("heads", spec.heads, 1, limits::heads);
  if (kv_heads < 1 || spec.heads % kv_heads != 0) {
    reject("kv_heads is {}; it must be a positive divisor of heads, which is {}", kv_heads, spec.heads);
  }
  if (!spec.shared_kv || spec.head_dim != limits::mla_head_dim || v_head_dim != limits::head_dim) {
    check_head_dim("head_dim", spec.head_dim, ", or 576 with shared_kv and a v_head_dim of 512");
  }
  check_head_dim("v_head_dim", v_head_dim);
  if (spec.shared_kv && v_head_dim > spec.head_dim) {
    reject("v_head_dim is {}; with shared_kv, V is part of K, so it must be at most head_dim, which is {}", v_head_dim,
           spec.head_dim);
  }
  check_range("page_size", spec.page_size, 0, limits::page_size);
}

void resolve_dtypes(Spec& spec) {
  using enum DType;
  check_dtype("dtype", spec.dtype, {f16, bf16, fp8_e4m3, f32});
  const DType unquantised = spec.dtype == fp8_e4m3 ? bf16 : spec.dtype;
  spec.kv_dtype = spec.kv_dtype.value_or(spec.dtype);
  spec.out_dtype = spec.out_dtype.value_or(unquantised);
  spec.append.input_dtype = spec.append.input_dtype.value_or(unquantised);
  check_dtype("kv_dtype", *spec.kv_dtype, {spec.dtype, fp8_e4m3, fp8_e5m2, int8, nvfp4});
  if (spec.dtype == f32) {
    check_dtype("with dtype f32, out_dtype", *spec.out_dtype, {f32});
  } else {
    check_dtype("out_dtype", *spec.out_dtype, {f16, bf16});
  }
  const bool fp8_cache = spec.kv_dtype == fp8_e4m3 || spec.kv_dtype == fp8_e5m2;
  check_dtype("append.input_dtype", *spec.append.input_dtype, {f16, bf16, f32, fp8_cache ? *spec.kv_dtype : f32});
  if (spec.bias) check_dtype("bias", *spec.bias, {f16, bf16, f32});
  for (const auto& [field, dim] : {std::pair{"head_dim", spec.head_dim}, {"v_head_dim", *spec.v_head_dim}}) {
    if (spec.kv_dtype == nvfp4 && dim % 16 != 0) {
      reject("{} is {}; with kv_dtype nvfp4 it must be a multiple of 16", field, dim);
    }
  }
}

void check_kv_scales(const Spec& spec) {
  const auto [block, type, tail] = *spec.kv_scales;
  check_dtype("with kv_scales, kv_dtype", *spec.kv_dtype, {DType::fp8_e4m3, DType::int8});
  check_dtype("with kv_scales, append.input_dtype", *spec.append.input_dtype, {DType::f16, DType::bf16, DType::f32});
  check_enum("kv_scales.type", type, scale_type_names);
  if (tail != 0 && !spec.shared_kv) reject("kv_scales.tail is {}; without shared_kv it must be 0", tail);
  if (tail != 0 && (tail < 0 || tail >= spec.head_dim || tail % 64 != 0 || spec.head_dim % 64 != 0)) {
    reject("kv_scales.tail is {}; it must be below head_dim, which is {}, and both must be multiples of 64", tail,
           spec.head_dim);
  }
  if (!block) return;
  if (*block < 32 || *block > 256 || !std::has_single_bit(static_cast<unsigned>(*block))) {
    reject("kv_scales.block is {}; it must be 32, 64, 128 or 256, or null for one scale in each row", *block);
  }
  for (const int codes : {spec.head_dim - tail, spec.shared_kv ? 0 : *spec.v_head_dim}) {
    if (codes % *block != 0) reject("kv_scales.block is {}; it must divide a row's {} codes", *block, codes);
  }
}

void resolve_mask(Mask& mask) {
  if (mask.sink_tokens == 0) mask.sink_tokens.reset();
  if (mask.window) check_range("mask.window", *mask.window, 1, limits::kv_len);
  if (mask.window_right) check_range("mask.window_right", *mask.window_right, 0, limits::kv_len);
  if (mask.window_right && mask.causal) {
    reject("mask.window_right is {}, but the causal rule hides all later keys; set mask.causal to false",
           *mask.window_right);
  }
  if (mask.chunk) check_range("mask.chunk", *mask.chunk, 1, limits::kv_len);
  if (mask.sink_tokens) check_range("mask.sink_tokens", *mask.sink_tokens, 0, limits::kv_len);
  if (mask.sink_tokens && !mask.window) {
    reject("mask.sink_tokens is {}, but there is no window for them to outlast; set mask.window or leave them out",
           *mask.sink_tokens);
  }
  check_enum("mask.custom", mask.custom, custom_mask_names);
}

void check_select(const Select& select) {
  check_range("select.count", select.count, 1, limits::select_count);
  check_range("select.unit", select.unit, 1, limits::select_unit);
  check_enum("select.per", select.per, select_per_names);
  check_range("select.queries", select.queries, 1, limits::select_queries);
}

void check_shared_rope(const Spec& spec) {
  const PositionEncoding& rope = spec.position_encoding;
  if (spec.shared_kv && rope.type == PositionType::rope && rope.apply == RopeApply::on_read &&
      rope.offset < *spec.v_head_dim) {
    reject(
        "position_encoding.offset is {}; with shared_kv and RoPE on_read it must be at least v_head_dim, which is "
        "{}, so that V is not rotated",
        rope.offset, *spec.v_head_dim);
  }
}

void check_append(const AppendOptions& append, const PositionEncoding& rope) {
  if (append.qk_norm) check_range("append.qk_norm.eps", append.qk_norm->eps, 1e-30, 1.0);
  if (quantised(*append.input_dtype) && (append.bias || append.qk_norm)) {
    reject("append.{} is set, but it needs real values, and append.input_dtype {} gives stored ones",
           append.bias ? "bias" : "qk_norm", name(*append.input_dtype));
  }
  check_enum("append.angles", append.angles, angles_names);
  const bool rotates = rope.type == PositionType::rope && rope.apply == RopeApply::on_write;
  constexpr std::string_view mend =
      "the cache write rotates nothing; it needs a position_encoding of type rope with apply on_write";
  if (append.angles == RopeAngles::table && !rotates) reject("append.angles is table, but {}", mend);

  const std::vector<int>& sections = append.mrope_sections;
  if (sections.empty()) return;
  if (!rotates) reject("append.mrope_sections is set, but {}", mend);
  if (sections.size() != 3) {
    reject("append.mrope_sections has {} entries; it must have 3, for time, height and width", sections.size());
  }
  const int pairs = *rope.dim / 2;
  for (const int section : sections) check_range("an entry of append.mrope_sections", section, 0, pairs);
  if (const int sum = std::reduce(sections.begin(), sections.end()); sum != pairs) {
    reject("append.mrope_sections adds up to {}; it must add up to {}, half the RoPE dim", sum, pairs);
  }
}

}  // namespace
}  // namespace detail

Spec Spec::resolved() const {
  Spec spec = *this;
  detail::resolve_shape(spec);
  detail::resolve_dtypes(spec);
  if (kv_scales) detail::check_kv_scales(spec);
  detail::resolve_mask(spec.mask);
  if (select) detail::check_select(*select);
  if (indexer) detail::check_indexer(spec);
  spec.scale = scale.value_or(1 / std::sqrt(head_dim));
  detail::check_positive("scale", *spec.scale);
  if (softcap) detail::check_positive("softcap", *softcap);
  detail::resolve_position_encoding(spec.position_encoding, head_dim);
  detail::check_shared_rope(spec);
  detail::resolve_hooks(spec);
  detail::check_append(spec.append, spec.position_encoding);
  return spec;
}

}  // namespace attnjit
