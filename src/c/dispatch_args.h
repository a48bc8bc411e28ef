// From the C structs that a dispatch takes to their C++ twins.
#pragma once

#include "c/structs.h"
#include "c/tensors.h"

namespace attnjit::c {

/// For a struct that has nothing else.
template <class Struct>
auto read_tensors(std::string_view name, const Struct* given) {
  return with_tensors(read_struct(name, given));
}

Capacity read_capacity(const attnjit_capacity* capacity);
AttentionArgs read_attention_args(const attnjit_attention_args* args);
MaskArgs read_mask_args(const attnjit_mask_args* mask);
MlaExpandArgs read_mla_expand_args(const attnjit_mla_expand_args* args);
MergeArgs read_merge_args(const attnjit_merge_args* args);

}  // namespace attnjit::c
