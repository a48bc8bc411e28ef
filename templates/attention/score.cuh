// From dot products to logits: scale, softcap, ALiBi, the user's hooks, and the masks.
#pragma once
#include "attention/alibi.cuh"        // if ALIBI
#include "attention/custom_mask.cuh"  // if CUSTOM_MASK
#include "attention/fragment.cuh"
#include "attention/hooks.cuh"  // if HOOKS
#include "attention/item.cuh"
#include "attention/keys.cuh"

// The state of a thread's two rows. Scores stay in units that cost no multiplication of their own: see `to_log2`.
// (It is a template only so that the parts which a spec turns off need not be in the source.)
template <class Params = AttentionParams>
struct Scorer {
  QueryRow row[2];
  int q_pos[2];
  KeySpan span[2];
  float scale;                       // from a stored dot product to a logit
  float slope[2];                    // ALiBi's, in score units
  float offset[2] = {-0.0f, -0.0f};  // the part of the last tile's logits that `apply` left out, in base 2
  int mask_start;                    // the request's first byte of a custom mask
  MaskWord mask_word[2];

  DEVICE void begin(const Params& p, const WorkItem& item, int warp_row) {
    scale = SCALE;
    if constexpr (CUSTOM_MASK) mask_start = first_mask_byte(p, item.request);
    if constexpr (QueryType::BITS < 16) scale *= scale_of(p.q_scale, item.kv_head);
    if constexpr (CacheType::BITS < 16) scale = fmaxf(scale * scale_of(p.k_scale, item.kv_head), 1e-30f);
    UNROLL for (int r = 0; r < 2; ++r) {
      row[r] = query_row(item, warp_row + fragment_row(r));
      q_pos[r] = USES_POSITIONS ? position(p.batch, item.request, row[r].token) : 0;
      span[r] = visible_keys(item.request.kv_len, q_pos[r], q_pos[r], causal_position(item.request, row[r].token));
      if constexpr (ALIBI) slope[r] = alibi_slope(p, row[r].head) * fast_reciprocal(unit());
    }
  }

  // Starts the loads that `apply` needs, so that they can overlap the product. `start` is the first key.
  DEVICE void prepare(const Params& p, const WorkItem& item, int start) {
    if constexpr (CUSTOM_MASK) {
      mask_word[0] = mask_word[1] = {};
      if (mask_start < 0) return;
      const auto* bits = p.mask_bits + mask_start;
      UNROLL for (int r = 0; r < 2; ++r) mask_word[r] = load_mask_word(bits, item.request, row[r].token, start);
    }
  }

  template <int N>
  DEVICE void apply(const Params& p, const WorkItem& item, float (&scores)[N], int start, bool edge) {
    const int first_key = start + 2 * quad_lane();
    if constexpr (SOFTCAP > 0) {
      UNROLL for (float& x : scores) x = fast_tanh(x * (scale * (1.0f / unit())));
    }
    if constexpr (ALIBI) subtract_distances(scores, first_key);
    if (__builtin_expect(edge, false)) {
      UNROLL for (int r = 0; r < 2; ++r) mask<true>(p, item.request, scores, r, first_key);
    } else {
      UNROLL for (int r = 0; r < 2; ++r) mask<false>(p, item.request, scores, r, first_key);
    }
    if constexpr (CUSTOM_MASK) apply_mask_words(scores, mask_word);
  }

  // The built-in masks hide the keys from this one on from all of the warp's rows.
  DEVICE int end_of_keys() const { return __reduce_max_sync(ALL_LANES, max(span[0].end, span[1].end)); }

  // For the scores that `apply` has just left.
  DEVICE ToLog2 to_log2() const { return {SCORE_MOD ? 1.0f : unit() * LOG2_E, {offset[0], offset[1]}}; }

 private:
  DEVICE float unit() const { return SOFTCAP > 0 ? SOFTCAP : scale; }

  // Before its queries, a tile's bias is linear in the key. What a row's columns share is then left in `offset`, which
  // saves an instruction for each score. Hooks must see whole logits, and after a softcap the branch costs more.
  template <int N>
  DEVICE void subtract_distances(float (&scores)[N], int first_key) {
    const int last_key = first_key + column_offset(N / 2 - 1);
    if (!HOOKS && SOFTCAP == 0 && __builtin_expect(__all_sync(ALL_LANES, last_key <= min(q_pos[0], q_pos[1])), true)) {
      UNROLL for (int r = 0; r < 2; ++r) {
        offset[r] = slope[r] * (first_key - q_pos[r]) * to_log2().scale;
        UNROLL for (int c = 0; c < N / 2; ++c) scores[fragment_index(r, c)] += slope[r] * column_offset(c);
      }
      return;
    }
    UNROLL for (int r = 0; r < 2; ++r) {
      const float distance = static_cast<float>(q_pos[r] - first_key);
      offset[r] = 0;
      UNROLL for (int c = 0; c < N / 2; ++c) scores[fragment_index(r, c)] -=
          slope[r] * fabsf(distance - column_offset(c));
    }
  }

  // For a key that the built-in masks hide, hooks get one that is shown, if the row has any, and their result is
  // dropped. A branch around them would make ptxas spill and serialise the products.
  template <bool EDGE, int N>
  DEVICE void mask(const Params& p, const Request& request, float (&scores)[N], int r, int first_key) const {
    [[maybe_unused]] const int index = request.index, at = q_pos[r];
    const int stand_in = SINK_TOKENS > 0 && !holds(span[r], span[r].end - 1) ? span[r].floor : span[r].end - 1;
    u32 shown;
    UNROLL for (int c = 0; c < N / 2; ++c) {
      float& x = scores[fragment_index(r, c)];
      const int key = first_key + column_offset(c);
      if (c % 32 == 0) shown = held_keys(span[r], [&](int bound) { return values_below(bound - key); });
      const bool is_shown = !EDGE || (shown & 1u << c % 32);
      [[maybe_unused]] const int hook_key = EDGE && !HIDES_EARLY_KEYS ? min(key, stand_in) : is_shown ? key : stand_in;
      bool visible = true;
      if constexpr (MASK_MOD) visible = mask_mod({p.tensors, is_shown}, x * unit(), index, row[r].head, at, hook_key);
      if constexpr (SCORE_MOD)
        x = score_mod({p.tensors, is_shown && visible}, x * unit(), index, row[r].head, at, hook_key) * LOG2_E;
      if (!visible) x = -INFINITE;
      if (EDGE) x = masked(x, shown, 1u << c % 32);
    }
  }
};
