#include "c/dispatch_args.h"

#include "spec/limits.h"

namespace attnjit::c {
namespace {

NamedTensor named_tensor(const attnjit_named_tensor& given) {
  return {required("name", given.name), from_c(given.tensor)};
}

NamedScalar named_scalar(const attnjit_named_scalar& given) { return {required("name", given.name), given.value}; }

template <class Struct>
auto with_hook_inputs(const Struct& given) {
  auto args = with_tensors(given);
  args.tensors = convert_each("tensors", given.tensors, given.tensor_count, detail::limits::hook_tensors, named_tensor);
  args.scalars = convert_each("scalars", given.scalars, given.scalar_count, detail::limits::hook_scalars, named_scalar);
  return args;
}

}  // namespace

Capacity read_capacity(const attnjit_capacity* capacity) {
  const attnjit_capacity given = read_struct("capacity", capacity);
  return {.requests = given.requests,
          .query_tokens = given.query_tokens,
          .max_q_len = unless_zero(given.max_q_len),
          .max_sms = unless_zero(given.max_sms),
          .splits = unless_zero(given.splits),
          .prefill_keys = unless_zero(given.prefill_keys)};
}

AttentionArgs read_attention_args(const attnjit_attention_args* args) {
  const attnjit_attention_args given = read_struct("args", args);
  AttentionArgs converted = with_hook_inputs(given);
  converted.zero_padding = given.no_zero_padding == 0;
  return converted;
}

MaskArgs read_mask_args(const attnjit_mask_args* mask) { return with_hook_inputs(read_struct("mask", mask)); }

MlaExpandArgs read_mla_expand_args(const attnjit_mla_expand_args* args) {
  const attnjit_mla_expand_args given = read_struct("args", args);
  MlaExpandArgs converted = with_tensors(given);
  converted.cached = with_tensors(given.cached, "cached.");
  converted.fresh = with_tensors(given.fresh, "fresh.");
  return converted;
}

MergeArgs read_merge_args(const attnjit_merge_args* args) {
  static_assert(ATTNJIT_MAX_PARTS == MergeArgs::max_parts);
  const attnjit_merge_args given = read_struct("args", args);
  MergeArgs converted = with_tensors(given);
  converted.parts = convert_each("parts", given.parts, given.part_count, ATTNJIT_MAX_PARTS,
                                 [](const attnjit_partial& part) { return with_tensors(part); });
  return converted;
}

}  // namespace attnjit::c
