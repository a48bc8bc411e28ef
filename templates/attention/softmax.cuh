// Online softmax in base 2, for the two rows of a thread.
#pragma once
#include "attention/fragment.cuh"
#include "ptx/memory.cuh"

// Multiplies the results so far when a row's shift moves.
struct Rescale {
  float factor[2] = {1.0f, 1.0f};
  bool needed = false;  // by any row of the warp

  template <int N> DEVICE void apply(float (&out)[N]) const {
    if (!needed) return;
    UNROLL for (int i = 0; i < N; ++i) out[i] *= factor[i / 2 % 2];
  }
};

struct Nothing {
  template <class... Any> DEVICE void operator()(const Any&...) const {}
};

// Any shift gives the same result, so long as the weights stay in range. So a step first tries the shift that it has,
// and only if a weight comes out too large does it look for the maximum and start again. Few steps do.
class Softmax {
 public:
  // A new shift makes the largest weight 2^PEAK. FP8 and f16 weights start high, so that small ones do not vanish.
  static constexpr int PEAK = FP8_PRODUCTS ? 6 : SAME<ValueType, F16> ? 5 : 0;
  static constexpr float LOWEST = -3.402823466e38f;  // finite, so that a row of -inf gives weights of 0 and no NaN

  float shift[2] = {LOWEST, LOWEST};
  float sum[2] = {0, 0};  // of this thread's columns

  // As one vector, to pass through shared memory.
  DEVICE Vector<float, 4> packed() const { return {{shift[0], shift[1], sum[0], sum[1]}}; }

  DEVICE static Softmax unpacked(Vector<float, 4> totals) {
    Softmax softmax;
    UNROLL for (int r = 0; r < 2; ++r) softmax.shift[r] = totals.at[r], softmax.sum[r] = totals.at[2 + r];
    return softmax;
  }

  // A shift is rounded and the logits are not, so a large one can miss them by more than the weights' type allows.
  // Those of a score_mod or a bias are rounded too.
  DEVICE static bool is_too_coarse(float of_row) {
    constexpr float LIMIT = FP8_PRODUCTS ? 0x1p26f : SAME<ValueType, F16> ? 0x1p28f : 0x1p31f;
    return !SCORE_MOD && !BIAS && fabsf(of_row) >= LIMIT && of_row != LOWEST;
  }

  // Gives the weights 2^(logit - shift), as the left operand of the value product. `moved(rescale)` is called if the
  // shift has moved. `pause(i, sums so far)` precedes each exponential of the first try, and so any write to `weights`.
  template <int N, int WORDS, class Moved = Nothing, class Pause = Nothing>
  DEVICE void weigh(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool first_step, Moved moved = {},
                    Pause pause = {}) {
    float added[2] = {};
    if (!first_step) exponentiate(weights, added, scores, to_log2, pause);
    constexpr float LARGEST = SAME<ValueType, BF16> ? 0x1p48f : 0x1p15f;  // no weight is above the sum of the weights
    if (first_step || __builtin_expect(__any_sync(ALL_LANES, fmaxf(added[0], added[1]) > LARGEST), false)) {
      const auto follow = [&](int r) {
        return move_shift(r, fmaxf(shift[r], quad_max(own_shift(r, scores, to_log2))));
      };
      moved(Rescale{{follow(0), follow(1)}, true});
      exponentiate(weights, added, scores, to_log2, Nothing{});
    }
    UNROLL for (int r = 0; r < 2; ++r) sum[r] += added[r];
  }

  // The same, for a caller that rescales afterwards.
  template <int N, int WORDS>
  DEVICE Rescale weigh_plainly(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool first_step) {
    Rescale rescale;
    weigh(weights, scores, to_log2, first_step, [&](const Rescale& moved) { rescale = moved; });
    return rescale;
  }

 protected:
  template <int N, int WORDS, class Pause>
  DEVICE void exponentiate(u32 (&words)[WORDS], float (&added)[2], const float (&scores)[N], ToLog2 to_log2,
                           Pause pause) const {
    float weights[N];
    UNROLL for (int i = 0; i < N; ++i) {
      const int r = i / 2 % 2;
      pause(i, added);
      weights[i] = fast_exp2(fmaf(scores[i], to_log2.scale[r], to_log2.offset[r] - shift[r]));
      added[r] = i == 2 * r ? weights[i] : added[r] + weights[i];
    }
    to_operand(words, weights);
  }

  // The shift that this thread's scores of row r call for.
  template <int N> DEVICE static float own_shift(int r, const float (&scores)[N], ToLog2 to_log2) {
    float top[2];  // two chains run faster than one
    UNROLL for (int c = 0; c < N / 2; ++c) {
      top[c % 2] = c < 2 ? scores[fragment_index(r, c)] : fmaxf(top[c % 2], scores[fragment_index(r, c)]);
    }
    return fmaf(fmaxf(top[0], top[1]), to_log2.scale[r], to_log2.offset[r] - PEAK);
  }

  DEVICE float move_shift(int r, float next) {
    const float factor = fast_exp2(shift[r] - next);
    shift[r] = next;
    sum[r] *= factor;
    return factor;
  }
};
