// The rules of which families.cpp makes each model family. A rule that no spec can hold adds a note for the engine.
#pragma once

#include "spec/model/family.h"

namespace attnjit::detail::rules {

// rules/layer_kinds.cpp: which layers have a window, chunks or no attention. A config's `layer_types` overrides all but
// the first two.
Rule window_everywhere;
Rule cross_attention_layers;
Rule window_if_sized;  ///< Every layer, if `sliding_window` is set.
Rule window_in_even_layers;
Rule window_in_early_even_layers;  ///< Those before `max_window_layers`.
Rule window_in_late_layers;        ///< From `max_window_layers` on.
Rule window_pattern;               ///< All but the last of each `sliding_window_pattern` layers.
Rule window_pattern_if_sized;      ///< The same if `sliding_window` is set.
Rule window_without_rope;
Rule chunks_with_rope;
Rule linear_between_full;   ///< Only the last of each `full_attention_interval` layers has attention.
Rule linear_unless_listed;  ///< Only those in `linear_attn_config.full_attn_layers` have.

// rules/heads.cpp: the shape of the heads, and what happens to the logits.
Rule latent_heads;
Rule multi_query_heads;
Rule falcon_heads;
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
Rule rope_unscaled_in_windows;
Rule latent_rope;  ///< After `latent_heads`.
Rule gptj_rope;
Rule llama4_positions;
Rule query_scaling_beta;
Rule mrope;
Rule interleaved_mrope;
Rule alibi;
Rule falcon_positions;

// rules/projections.cpp: what happens to Q, K and V before attention, and to its output.
Rule qk_norm;
Rule qk_norm_less_one;  ///< Its weights are stored less 1.
Rule other_qk_norm;     ///< One that `append` cannot do.
Rule clipped_qkv;
Rule output_gate;

}  // namespace attnjit::detail::rules
