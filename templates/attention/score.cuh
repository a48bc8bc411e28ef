// From dot products to logits: the scale, the spec's other terms, and the masks.
#pragma once
#include "attention/alibi.cuh"
#include "attention/bias.cuh"
#include "attention/custom_mask.cuh"
#include "attention/fragment.cuh"
#include "attention/hooks.cuh"
#include "attention/item.cuh"
#include "keys/query.cuh"
#include FORMAT
#include WALK

// The state of a thread's two rows. Scores stay in units that cost no multiplication of their own: see `to_log2`.
class Scorer {
 public:
  static constexpr bool LOADS = CUSTOM_MASK || BIAS;  // whether `prepare` has anything to do

  DEVICE void begin(const AttentionParams& p, const WorkItem& item, int warp_row) {
    scale = SCALE;
    if constexpr (CUSTOM_MASK) custom.start = first_mask_byte(p.mask.bits, item.request);
    if constexpr (SAME<QueryType, E4M3> || Format::SCALED) scale = stored_scale(p, item, warp_row + fragment_row(0));
    if constexpr (SHARES_KEYS) second_scale = stored_scale(p, item, warp_row + fragment_row(1));
    UNROLL for (int r = 0; r < 2; ++r) {
      row[r] = query_row(item, warp_row + fragment_row(r));
      if constexpr (USES_POSITIONS) q_pos[r] = position(p.batch, item.request, row[r].token);
      span[r] = visible_keys(item.request.kv_len, q_pos[r], q_pos[r], causal_position(item.request, row[r].token));
      if constexpr (RANGE) span[r] = Walk::range_of(p.batch, item, row[r].token).part_of(span[r]);
      if constexpr (ALIBI) alibi.set_slope(p, r, item.request.index, row[r].head, unit());
      if constexpr (BIAS) bias.set_row(p.bias, item.request, r, row[r]);
    }
  }

  // Starts the loads that `apply` needs, so that they can overlap the product.
  DEVICE void prepare(const AttentionParams& p, const WorkItem& item, const Step& step) {
    if (CUSTOM_MASK && (!SURVEYED || step.needs_mask)) custom.fetch(p, item.request, row, step.key(0));
    if constexpr (BIAS) bias.fetch(p.bias, item.request, step.key(0));
  }

  template <int N>
  DEVICE void apply(const AttentionParams& p, const WorkItem& item, float (&scores)[N], const Step& step) {
    const Step own = step.from(2 * quad_lane());  // the thread's c-th key has index `column_offset(c)`
    if constexpr (SOFTCAP > 0) {
      UNROLL for (int i = 0; i < N; ++i) {
        scores[i] = fast_tanh(scores[i] * ((SHARES_KEYS && i / 2 % 2 == 1 ? second_scale : scale) * (1.0f / unit())));
      }
    }
    if constexpr (ALIBI) alibi.subtract(scores, q_pos, own.key(0), to_log2().scale[0]);
    if constexpr (BIAS) bias.add(scores, unit());
    const bool hides = CUSTOM_MASK && !SURVEYED ? step.needs_mask | custom.hides_any() : step.needs_mask;
    if (__builtin_expect(hides, false)) {
      if constexpr (HOOKS) call_hooks<true>(p.mask.hooks, item.request, scores, own);
      hide(scores, own);
    } else {
      if constexpr (HOOKS) call_hooks<false>(p.mask.hooks, item.request, scores, own);
    }
  }

  // Whether none of the warp's rows sees a key of the step from that index on.
  DEVICE bool ends_before(const Step& step, int index) const {
    return __reduce_max_sync(ALL_LANES, max(span[0].end, span[1].end)) <= step.key(index);
  }

  // For the scores that `apply` has just left.
  DEVICE ToLog2 to_log2() const {
    if constexpr (SCORE_MOD || BIAS) return {{1.0f, 1.0f}};
    if constexpr (ALIBI) return {{unit() * LOG2_E, unit() * LOG2_E}, {alibi.offset[0], alibi.offset[1]}};
    if constexpr (SHARES_KEYS && !(SOFTCAP > 0)) return {{scale * LOG2_E, second_scale * LOG2_E}};
    return {{unit() * LOG2_E, unit() * LOG2_E}};
  }

 private:
  DEVICE static float stored_scale(const AttentionParams& p, const WorkItem& item, int of_row) {
    const int token = query_row(item, of_row).token;
    const float of_query = SAME<QueryType, E4M3> ? SCALE * scale_of(p, p.q_scale, item, token) : SCALE;
    return Format::SCALED ? fmaxf(of_query * scale_of(p, p.k_scale, item, token), 1e-30f) : of_query;
  }

  DEVICE float unit() const {
    if constexpr (SOFTCAP > 0) return SOFTCAP;
    return scale;
  }

  // Which of the 32 values of row r from the c-th on the built-in masks show.
  template <int N> DEVICE u32 shown_from(const Step& own, int r, int c) const {
    return own.held_by<FragmentBits<N / 2>>(span[r], column_offset(c));
  }

  template <int N> DEVICE void hide(float (&scores)[N], const Step& own) const {
    UNROLL for (int r = 0; r < 2; ++r) {
      u32 shown;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        if (c % 32 == 0) shown = shown_from<N>(own, r, c);
        if (CUSTOM_MASK && c == 0) shown &= custom.shown<N / 2>(r);
        scores[fragment_index(r, c)] = masked(scores[fragment_index(r, c)], shown, 1u << c % 32);
      }
    }
  }

  // For a key that the built-in masks hide, hooks get one that is shown, if the row has any, and `hide` drops their
  // result. A branch around them would make ptxas spill and serialise the products.
  template <bool MASKED, int N>
  DEVICE void call_hooks(const HookInputs& inputs, const Request& request, float (&scores)[N], const Step& own) const {
    UNROLL for (int r = 0; r < 2; ++r) {
      const int head = row[r].head, stand_in = any_key_of(span[r]);
      u32 shown;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        float& x = scores[fragment_index(r, c)];
        if (c % 32 == 0) shown = shown_from<N>(own, r, c);
        const bool is_shown = !MASKED || (shown & 1u << c % 32);
        const int own_key = own.key(column_offset(c));
        const int key = MASKED && !HIDES_EARLY_KEYS ? min(own_key, stand_in) : is_shown ? own_key : stand_in;
        const float logit = BIAS ? x * LN_2 : x * unit();
        bool visible = true;
        if (MASK_MOD && (MASKED || !SURVEYED_MASK_MOD))
          visible = mask_mod({inputs, request, row[r].token, is_shown}, logit, request.index, head, q_pos[r], key);
        if constexpr (SCORE_MOD && BIAS) visible &= x != -INFINITE;  // score_mod must not bring such a key back
        if constexpr (SCORE_MOD) {
          const HookCall call{inputs, request, row[r].token, is_shown && visible};
          x = score_mod(call, logit, request.index, head, q_pos[r], key) * LOG2_E;
        }
        if ((MASK_MOD || BIAS) && !visible) x = -INFINITE;
      }
    }
  }

  QueryRow row[2];
  int q_pos[2] = {};
  KeySpan span[2];     // what each row sees by the built-in masks
  float scale;         // from a stored dot product to a logit
  float second_scale;  // of the second row, which in a shared item may be another request's
  Alibi alibi;
  Bias bias;
  CustomMask custom;
};
