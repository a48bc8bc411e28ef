// From dot products to logits: the scale, the spec's other terms, and the masks.
#pragma once
#include "attention/alibi.cuh"
#include "attention/custom_mask.cuh"
#include "attention/fragment.cuh"
#include "attention/hooks.cuh"
#include "attention/item.cuh"
#include FORMAT
#include WALK

// The state of a thread's two rows. Scores stay in units that cost no multiplication of their own: see `to_log2`.
class Scorer {
 public:
  static constexpr bool LOADS = CUSTOM_MASK;  // whether `prepare` has anything to do

  DEVICE void begin(const AttentionParams& p, const WorkItem& item, int warp_row) {
    scale = SCALE;
    if constexpr (CUSTOM_MASK) custom.start = first_mask_byte(p, item.request);
    if constexpr (SAME<QueryType, E4M3>) scale *= scale_of(p.q_scale, item.kv_head);
    if constexpr (Format::SCALED) scale = fmaxf(scale * scale_of(p.k_scale, item.kv_head), 1e-30f);
    UNROLL for (int r = 0; r < 2; ++r) {
      row[r] = query_row(item, warp_row + fragment_row(r));
      if constexpr (USES_POSITIONS) q_pos[r] = position(p.batch, item.request, row[r].token);
      span[r] = visible_keys(item.request.kv_len, q_pos[r], q_pos[r], causal_position(item.request, row[r].token));
      if constexpr (ALIBI) alibi.set_slope(p, r, row[r].head, unit());
    }
  }

  // Starts the loads that `apply` needs, so that they can overlap the product.
  DEVICE void prepare(const AttentionParams& p, const WorkItem& item, const Step& step) {
    if constexpr (CUSTOM_MASK) custom.fetch(p, item.request, row, step.key(0));
  }

  template <int N>
  DEVICE void apply(const AttentionParams& p, const WorkItem& item, float (&scores)[N], const Step& step) {
    const Step own = step.from(2 * quad_lane());  // the thread's c-th key has index `column_offset(c)`
    if constexpr (SOFTCAP > 0) {
      UNROLL for (float& x : scores) x = fast_tanh(x * (scale * (1.0f / unit())));
    }
    if constexpr (ALIBI) alibi.subtract(scores, q_pos, own.key(0), to_log2().scale);
    const bool hides = CUSTOM_MASK ? step.needs_mask | custom.hides_any() : step.needs_mask;
    if (__builtin_expect(hides, false)) {
      if constexpr (HOOKS) call_hooks<true>(p, item.request.index, scores, own);
      hide(scores, own);
    } else {
      if constexpr (HOOKS) call_hooks<false>(p, item.request.index, scores, own);
    }
  }

  // Whether none of the warp's rows sees a key of the step from that index on.
  DEVICE bool ends_before(const Step& step, int index) const {
    return __reduce_max_sync(ALL_LANES, max(span[0].end, span[1].end)) <= step.key(index);
  }

  // For the scores that `apply` has just left.
  DEVICE ToLog2 to_log2() const {
    if constexpr (SCORE_MOD) return {1.0f};
    if constexpr (ALIBI) return {unit() * LOG2_E, {alibi.offset[0], alibi.offset[1]}};
    return {unit() * LOG2_E};
  }

 private:
  DEVICE float unit() const {
    if constexpr (SOFTCAP > 0) return SOFTCAP;
    return scale;
  }

  // Which of the 32 values of row r from the c-th on the built-in masks show.
  DEVICE u32 shown_from(const Step& own, int r, int c) const {
    return own.held_by(span[r], column_offset(c), [](int count) { return values_below(count); });
  }

  template <int N> DEVICE void hide(float (&scores)[N], const Step& own) const {
    UNROLL for (int r = 0; r < 2; ++r) {
      u32 shown;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        if (c % 32 == 0) shown = shown_from(own, r, c);
        if (CUSTOM_MASK && c == 0) shown &= custom.shown<N / 2>(r);
        scores[fragment_index(r, c)] = masked(scores[fragment_index(r, c)], shown, 1u << c % 32);
      }
    }
  }

  // For a key that the built-in masks hide, hooks get one that is shown, if the row has any, and `hide` drops their
  // result. A branch around them would make ptxas spill and serialise the products.
  template <bool MASKED, int N>
  DEVICE void call_hooks(const AttentionParams& p, int request, float (&scores)[N], const Step& own) const {
    UNROLL for (int r = 0; r < 2; ++r) {
      const int head = row[r].head, stand_in = any_key_of(span[r]);
      u32 shown;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        float& x = scores[fragment_index(r, c)];
        if (c % 32 == 0) shown = shown_from(own, r, c);
        const bool is_shown = !MASKED || (shown & 1u << c % 32);
        const int own_key = own.key(column_offset(c));
        const int key = MASKED && !HIDES_EARLY_KEYS ? min(own_key, stand_in) : is_shown ? own_key : stand_in;
        bool visible = true;
        if constexpr (MASK_MOD) visible = mask_mod({p.tensors, is_shown}, x * unit(), request, head, q_pos[r], key);
        if constexpr (SCORE_MOD)
          x = score_mod({p.tensors, is_shown && visible}, x * unit(), request, head, q_pos[r], key) * LOG2_E;
        if (MASK_MOD && !visible) x = -INFINITE;
      }
    }
  }

  QueryRow row[2];
  int q_pos[2] = {};
  KeySpan span[2];  // what each row sees by the built-in masks
  float scale;      // from a stored dot product to a logit
  Alibi alibi;
  CustomMask custom;
};
