// The layout that compiled programs rely on. Lines are added here, and never changed.
#include "attnjit/c_emulator.h"

#define HOLDS(condition) extern char pinned[(condition) ? 1 : -1]
#define FIELD(type, field, offset, bytes) \
  HOLDS(offsetof(attnjit_##type, field) == (offset) && sizeof(__typeof__(((attnjit_##type*)0)->field)) == (bytes))
/// A struct with no `struct_size` cannot grow.
#define FIXED(type, bytes) HOLDS(sizeof(attnjit_##type) == (bytes))
#define VALUE(name, value) HOLDS(ATTNJIT_##name == (value))

FIELD(tensor, data, 0, 8);
FIELD(tensor, dtype, 8, 4);
FIELD(tensor, rank, 12, 4);
FIELD(tensor, shape, 16, 48);
FIELD(tensor, strides, 64, 48);
FIELD(tensor, strided, 112, 4);
FIXED(tensor, 120);

FIELD(kernel, struct_size, 0, 8);
FIELD(kernel, name, 8, 8);
FIELD(kernel, purpose, 16, 8);
FIELD(kernel, source, 24, 8);
FIELD(kernel, threads, 32, 4);
FIELD(kernel, shared_bytes, 36, 4);
FIELD(kernel, choice_count, 40, 4);

FIELD(choice, struct_size, 0, 8);
FIELD(choice, name, 8, 8);
FIELD(choice, value, 16, 8);
FIELD(choice, reason, 24, 8);

FIELD(deployment, struct_size, 0, 8);
FIELD(deployment, page_size, 8, 4);
FIELD(deployment, dtype, 12, 4);
FIELD(deployment, kv_dtype, 16, 4);
FIELD(deployment, tensor_parallel, 20, 4);
FIELD(deployment, max_positions, 24, 4);

FIELD(event, struct_size, 0, 8);
FIELD(event, kernel, 8, 8);
FIELD(event, message, 16, 8);
FIELD(event, seconds, 24, 8);
FIELD(event, kind, 32, 4);

FIELD(planner_options, struct_size, 0, 8);
FIELD(planner_options, arch, 8, 4);
FIELD(planner_options, no_compile, 12, 4);
FIELD(planner_options, cache_dir, 16, 8);
FIELD(planner_options, cache_bytes, 24, 8);
FIELD(planner_options, bundles, 32, 8);
FIELD(planner_options, bundle_count, 40, 4);
FIELD(planner_options, nvrtc, 48, 8);
FIELD(planner_options, source_dir, 56, 8);
FIELD(planner_options, log, 64, 8);
FIELD(planner_options, log_context, 72, 8);
FIELD(planner_options, device, 80, 8);
FIELD(planner_options, compile_threads, 88, 4);
FIELD(planner_options, dependent_launch, 92, 4);

FIELD(compiled_kernel, struct_size, 0, 8);
FIELD(compiled_kernel, name, 8, 8);
FIELD(compiled_kernel, cubin, 16, 8);
FIELD(compiled_kernel, cubin_bytes, 24, 8);
FIELD(compiled_kernel, log, 32, 8);
FIELD(compiled_kernel, registers, 40, 4);
FIELD(compiled_kernel, spill_bytes, 44, 4);
FIELD(compiled_kernel, stack_bytes, 48, 4);
FIELD(compiled_kernel, from_cache, 52, 4);

FIELD(capacity, struct_size, 0, 8);
FIELD(capacity, requests, 8, 4);
FIELD(capacity, query_tokens, 12, 4);
FIELD(capacity, max_q_len, 16, 4);
FIELD(capacity, max_sms, 20, 4);
FIELD(capacity, splits, 24, 4);
FIELD(capacity, prefill_keys, 28, 4);

FIELD(batch, struct_size, 0, 8);
FIELD(batch, q_indptr, 8, 120);
FIELD(batch, q_lens, 128, 120);
FIELD(batch, page_table, 248, 120);
FIELD(batch, kv_lens, 368, 120);
FIELD(batch, page_indptr, 488, 120);
FIELD(batch, page_indices, 608, 120);
FIELD(batch, last_page_len, 728, 120);
FIELD(batch, v_page_table, 848, 120);
FIELD(batch, kv_indptr, 968, 120);
FIELD(batch, cache_rows, 1088, 120);
FIELD(batch, live_requests, 1208, 120);
FIELD(batch, q_positions, 1328, 120);
FIELD(batch, key_ranges, 1448, 120);

FIELD(named_tensor, name, 0, 8);
FIELD(named_tensor, tensor, 8, 120);
FIXED(named_tensor, 128);

FIELD(named_scalar, name, 0, 8);
FIELD(named_scalar, value, 8, 8);
FIXED(named_scalar, 16);

FIELD(attention_args, struct_size, 0, 8);
FIELD(attention_args, q, 8, 120);
FIELD(attention_args, k, 128, 120);
FIELD(attention_args, v, 248, 120);
FIELD(attention_args, out, 368, 120);
FIELD(attention_args, lse, 488, 120);
FIELD(attention_args, q_rope, 608, 120);
FIELD(attention_args, sinks, 728, 120);
FIELD(attention_args, alibi_slopes, 848, 120);
FIELD(attention_args, q_scale, 968, 120);
FIELD(attention_args, k_scale, 1088, 120);
FIELD(attention_args, v_scale, 1208, 120);
FIELD(attention_args, k_block_scales, 1328, 120);
FIELD(attention_args, v_block_scales, 1448, 120);
FIELD(attention_args, k_tail, 1568, 120);
FIELD(attention_args, mask_bits, 1688, 120);
FIELD(attention_args, mask_indptr, 1808, 120);
FIELD(attention_args, bias, 1928, 120);
FIELD(attention_args, selected, 2048, 120);
FIELD(attention_args, selected_lens, 2168, 120);
FIELD(attention_args, tensors, 2288, 8);
FIELD(attention_args, scalars, 2296, 8);
FIELD(attention_args, tensor_count, 2304, 4);
FIELD(attention_args, scalar_count, 2308, 4);
FIELD(attention_args, no_zero_padding, 2312, 4);

FIELD(mask_args, struct_size, 0, 8);
FIELD(mask_args, mask_bits, 8, 120);
FIELD(mask_args, mask_indptr, 128, 120);
FIELD(mask_args, selected, 248, 120);
FIELD(mask_args, selected_lens, 368, 120);
FIELD(mask_args, tensors, 488, 8);
FIELD(mask_args, scalars, 496, 8);
FIELD(mask_args, tensor_count, 504, 4);
FIELD(mask_args, scalar_count, 508, 4);

FIELD(append_args, struct_size, 0, 8);
FIELD(append_args, qkv, 8, 120);
FIELD(append_args, q, 128, 120);
FIELD(append_args, k, 248, 120);
FIELD(append_args, v, 368, 120);
FIELD(append_args, k_cache, 488, 120);
FIELD(append_args, v_cache, 608, 120);
FIELD(append_args, q_out, 728, 120);
FIELD(append_args, k_out, 848, 120);
FIELD(append_args, slots, 968, 120);
FIELD(append_args, positions, 1088, 120);
FIELD(append_args, rope_table, 1208, 120);
FIELD(append_args, q_bias, 1328, 120);
FIELD(append_args, k_bias, 1448, 120);
FIELD(append_args, v_bias, 1568, 120);
FIELD(append_args, q_norm, 1688, 120);
FIELD(append_args, k_norm, 1808, 120);
FIELD(append_args, q_scale, 1928, 120);
FIELD(append_args, k_scale, 2048, 120);
FIELD(append_args, v_scale, 2168, 120);
FIELD(append_args, k_block_scales, 2288, 120);
FIELD(append_args, v_block_scales, 2408, 120);
FIELD(append_args, k_tail, 2528, 120);
FIELD(append_args, rope_cos, 2648, 120);
FIELD(append_args, rope_sin, 2768, 120);

FIELD(mla_append_args, struct_size, 0, 8);
FIELD(mla_append_args, latent, 8, 120);
FIELD(mla_append_args, k_rope, 128, 120);
FIELD(mla_append_args, cache, 248, 120);
FIELD(mla_append_args, q_rope, 368, 120);
FIELD(mla_append_args, q, 488, 120);
FIELD(mla_append_args, q_out, 608, 120);
FIELD(mla_append_args, k_rope_out, 728, 120);
FIELD(mla_append_args, slots, 848, 120);
FIELD(mla_append_args, positions, 968, 120);
FIELD(mla_append_args, rope_table, 1088, 120);
FIELD(mla_append_args, q_scale, 1208, 120);
FIELD(mla_append_args, k_scale, 1328, 120);
FIELD(mla_append_args, k_block_scales, 1448, 120);
FIELD(mla_append_args, k_tail, 1568, 120);
FIELD(mla_append_args, rope_cos, 1688, 120);
FIELD(mla_append_args, rope_sin, 1808, 120);

FIELD(mla_gather_args, struct_size, 0, 8);
FIELD(mla_gather_args, cache, 8, 120);
FIELD(mla_gather_args, out, 128, 120);
FIELD(mla_gather_args, offsets, 248, 120);
FIELD(mla_gather_args, starts, 368, 120);
FIELD(mla_gather_args, k_scale, 488, 120);
FIELD(mla_gather_args, k_block_scales, 608, 120);
FIELD(mla_gather_args, k_tail, 728, 120);

FIELD(mla_tokens, k_nope, 0, 120);
FIELD(mla_tokens, k_rope, 120, 120);
FIELD(mla_tokens, v, 240, 120);
FIELD(mla_tokens, offsets, 360, 120);
FIXED(mla_tokens, 480);

FIELD(mla_expand_args, struct_size, 0, 8);
FIELD(mla_expand_args, cached, 8, 480);
FIELD(mla_expand_args, fresh, 488, 480);
FIELD(mla_expand_args, k, 968, 120);
FIELD(mla_expand_args, v, 1088, 120);

FIELD(select_args, struct_size, 0, 8);
FIELD(select_args, q, 8, 120);
FIELD(select_args, weights, 128, 120);
FIELD(select_args, k, 248, 120);
FIELD(select_args, k_block_scales, 368, 120);
FIELD(select_args, selected, 488, 120);
FIELD(select_args, selected_lens, 608, 120);
FIELD(select_args, workspace, 728, 120);

FIELD(partial, out, 0, 120);
FIELD(partial, lse, 120, 120);
FIXED(partial, 240);

FIELD(merge_args, struct_size, 0, 8);
FIELD(merge_args, parts, 8, 8);
FIELD(merge_args, part_count, 16, 4);
FIELD(merge_args, out, 24, 120);
FIELD(merge_args, lse, 144, 120);

FIELD(paged_cache_options, struct_size, 0, 8);
FIELD(paged_cache_options, pages, 8, 4);
FIELD(paged_cache_options, requests, 12, 4);
FIELD(paged_cache_options, max_len, 16, 4);
FIELD(paged_cache_options, padded, 20, 4);
FIELD(paged_cache_options, storage, 24, 8);
FIELD(paged_cache_options, storage_count, 32, 4);
FIELD(paged_cache_options, device, 40, 8);
FIELD(paged_cache_options, rollback_tokens, 48, 4);
FIELD(paged_cache_options, token_dim, 52, 4);

FIELD(extension, id, 0, 8);
FIELD(extension, tokens, 8, 4);
FIXED(extension, 16);

FIELD(draft, id, 0, 8);
FIELD(draft, tokens, 8, 4);
FIELD(draft, accepted_count, 12, 4);
FIELD(draft, accepted, 16, 8);
FIXED(draft, 24);

FIELD(emulator_options, struct_size, 0, 8);
FIELD(emulator_options, arch, 8, 4);
FIELD(emulator_options, sms, 12, 4);
FIELD(emulator_options, seed, 16, 8);

VALUE(OK, 0);
VALUE(ERROR_INTERNAL, 1);
VALUE(ERROR_OUT_OF_MEMORY, 2);
VALUE(ERROR_INVALID_SPEC, 3);
VALUE(ERROR_INVALID_ARGUMENT, 4);
VALUE(ERROR_UNSUPPORTED, 5);
VALUE(ERROR_NO_COMPILER, 6);
VALUE(ERROR_NO_DEVICE, 7);
VALUE(ERROR_COMPILE_FAILED, 8);
VALUE(ERROR_DEVICE_FAILED, 9);
VALUE(ERROR_IO_FAILED, 10);
VALUE(ERROR_OUT_OF_PAGES, 11);

VALUE(DTYPE_DEFAULT, 0);
VALUE(DTYPE_F16, 1);
VALUE(DTYPE_BF16, 2);
VALUE(DTYPE_F32, 3);
VALUE(DTYPE_FP8_E4M3, 4);
VALUE(DTYPE_FP8_E5M2, 5);
VALUE(DTYPE_INT8, 6);
VALUE(DTYPE_NVFP4, 7);
VALUE(DTYPE_UINT8, 8);
VALUE(DTYPE_INT32, 9);
VALUE(DTYPE_INT64, 10);

VALUE(ARCH_DEFAULT, 0);
VALUE(ARCH_SM_80, 1);
VALUE(ARCH_SM_86, 2);
VALUE(ARCH_SM_89, 3);
VALUE(ARCH_SM_90A, 4);
VALUE(ARCH_SM_100, 5);
VALUE(ARCH_SM_120, 6);
VALUE(ARCH_SM_87, 7);
VALUE(ARCH_SM_110, 8);

VALUE(OPERATION_ATTENTION, 0);
VALUE(OPERATION_MERGE, 1);
VALUE(OPERATION_APPEND, 2);
VALUE(OPERATION_MLA_APPEND, 3);
VALUE(OPERATION_MLA_GATHER, 4);
VALUE(OPERATION_MLA_EXPAND, 5);
VALUE(OPERATION_CHECK, 6);
VALUE(OPERATION_SELECT, 7);

VALUE(EVENT_BUNDLE_HIT, 0);
VALUE(EVENT_CACHE_HIT, 1);
VALUE(EVENT_CACHE_MISS, 2);
VALUE(EVENT_COMPILED, 3);
VALUE(EVENT_LOADED, 4);
VALUE(EVENT_WARNING, 5);

VALUE(SWITCH_DEFAULT, 0);
VALUE(SWITCH_ON, 1);
VALUE(SWITCH_OFF, 2);
