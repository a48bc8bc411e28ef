// The rules of which families.cpp makes each model family. A rule that no spec can hold adds a note for the engine.
#pragma once

#include "spec/model/family.h"

namespace attnjit::detail::rules {

// rules/layer_kinds.cpp: which layers have a window, chunks or no attention. A config's `layer_types` overrides all but
// the first four.
Rule window_everywhere;
Rule cross_attention_layers;
Rule block_configs;  ///< Each layer's own group size and window, or no attention.
Rule two_way_unless_decoder;
Rule listed_layer_types;  ///< Full attention, unless `layer_types` says otherwise.
Rule window_if_sized;     ///< Every layer, if `sliding_window` is set.
Rule window_in_even_layers;
Rule window_in_early_even_layers;  ///< Those before `max_window_layers`.
Rule window_in_late_layers;        ///< From `max_window_layers` on.
Rule window_pattern;               ///< All but the last of each `sliding_window_pattern` layers.
Rule window_pattern_if_sized;      ///< The same if `sliding_window` is set.
Rule window_pattern_ending_full;   ///< The same as `window_pattern`, but the last layer has no window.
Rule window_pattern_from_last;     ///< All but every fourth layer, counted from the last.
Rule window_by_hybrid_pattern;
Rule window_without_rope;
Rule chunks_with_rope;
Rule linear_between_full;   ///< Only the last of each `full_attention_interval` layers has attention.
Rule linear_unless_listed;  ///< Only those in `linear_attn_config.full_attn_layers` have.
Rule hybrid_pattern;        ///< Only those with a `*` in `hybrid_override_pattern` have.

// rules/sparse.cpp: layers that see only the keys that an indexer picks.
Rule selects_keys;  ///< `index_topk` of them, if that is set.
Rule selects_keys_in_dsa_layers;
Rule selects_blocks;               ///< A list for each KV head.
Rule selects_units;                ///< Whole units within `indexer_budget`, and the unfinished one.
Rule window_and_compressed_cache;  ///< With its shape and its RoPE.

// rules/heads.cpp: the shape of the heads, and what happens to the logits.
Rule latent_heads;
Rule multi_query_heads;
Rule falcon_heads;
Rule chatglm_heads;
Rule dbrx_heads;
Rule heads_per_layer;
Rule sliding_heads;  ///< Windowed layers have their own number of query heads.
Rule swa_heads;      ///< Windowed layers have their own shape and sinks, in keys with `swa`.
Rule global_heads;   ///< Full layers have their own shape, and the scale is 1.
Rule attention_multiplier;
Rule query_pre_attn_scalar;
Rule optional_scale;  ///< 1 unless `scale_attn_weights` is set.
Rule scale_over_depth;
Rule logit_softcap;
Rule learned_sinks;

// rules/positions.cpp: RoPE and ALiBi. A family with learned positions has none of these.
Rule rope;
Rule interleaved_rope;
Rule rope_of_rotary_dim;
Rule rope_in_listed_layers;
Rule rope_in_windows_if_any;  ///< In every layer if `sliding_window` is not set.
Rule interleaved_rope_in_windows;
Rule rope_with_local_base;  ///< Windowed layers have a theta of their own, and no scaling.
Rule rope_with_swa_base;    ///< Likewise.
Rule rope_unscaled_in_windows;
Rule rope_where_theta_is_listed;
Rule rope_per_layer;     ///< Theta and the rotated part may be lists.
Rule rope_with_mscales;  ///< `short_mscale` or `long_mscale` multiplies cos and sin.
Rule latent_rope;        ///< After `latent_heads`.
Rule gptj_rope;
Rule chatglm_rope;
Rule dbrx_rope;
Rule llama4_positions;
Rule query_scaling_beta;
Rule mrope;
Rule interleaved_mrope;
Rule alibi;
Rule falcon_positions;

// rules/projections.cpp: what happens to Q, K and V before attention, and to its output.
Rule qk_norm;
Rule qk_norm_less_one;     ///< Its weights are stored less 1.
Rule qk_norm_with_factor;  ///< It has no weights, and a factor for Q.
Rule other_qk_norm;        ///< One that `append` cannot do.
Rule clipped_qkv;
Rule scaled_values;
Rule gemma4_projections;
Rule output_gate;

}  // namespace attnjit::detail::rules
