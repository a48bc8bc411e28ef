// Online softmax in base 2, for the two rows of a thread.
#pragma once
#include "attention/fragment.cuh"

// Multiplies the results so far when a row's shift moves.
struct Rescale {
  float factor[2] = {1.0f, 1.0f};
  bool needed = false;  // by any row of the warp

  template <int N>
  DEVICE void apply(float (&out)[N]) const {
    if (!needed) return;
    UNROLL for (int i = 0; i < N; ++i) out[i] *= factor[i / 2 % 2];
  }
};

// Asks a step to lower the shift of each row whose FP8 weights add up to less than `least_sum`. A warp asks as one.
struct Fall {
  u32 word = 0;  // a request has the bit that marks a weight as too large, so the usual step needs no test for it

  DEVICE void request(float least_sum) { word = __float_as_uint(-least_sum); }
  DEVICE float least_sum() const { return -__uint_as_float(word); }
};

struct NoPause {
  DEVICE void operator()(int, const float (&)[2]) const {}
};

// Any shift gives the same result, so long as the weights stay in range. So a step first tries the shift that it has,
// and only if a weight comes out too large does it look for the maximum and start again. Few steps do.
struct Softmax {
  // A new shift makes the largest weight 2^PEAK. FP8 and f16 weights start high, so that small ones do not vanish.
  static constexpr int PEAK = ValueType::BITS == 8 ? 6 : SAME<ValueType, F16> ? 5 : 0;
  static constexpr float LOWEST = -3.402823466e38f;  // finite, so that a row of -inf gives weights of 0 and no NaN

  float shift[2] = {LOWEST, LOWEST};
  float sum[2] = {0, 0};  // of this thread's columns

  // A shift is rounded and the logits are not, so a large one can miss them by more than the weights' type allows.
  // Those of a score_mod are rounded too.
  DEVICE static bool is_too_coarse(float of_row) {
    constexpr float LIMIT = ValueType::BITS == 8 ? 0x1p26f : SAME<ValueType, F16> ? 0x1p28f : 0x1p31f;
    return !SCORE_MOD && fabsf(of_row) >= LIMIT && of_row != LOWEST;
  }

  // Gives the weights 2^(logit - shift), as the left operand of the value product.
  template <int N, int WORDS>
  DEVICE Rescale weigh(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool first_step) {
    Rescale rescale;
    weigh(weights, scores, to_log2, first_step, NoPause{}, [&](const Rescale& moved) { rescale = moved; });
    return rescale;
  }

  // The same, for a caller with other work to fit in. `pause(i, sums so far)` precedes each exponential of the first
  // try, and so any write to `weights`. `moved(rescale)` is called only if the shift has moved.
  template <int N, int WORDS, class Pause, class Moved>
  DEVICE void weigh(u32 (&weights)[WORDS], const float (&scores)[N], ToLog2 to_log2, bool first_step, Pause pause,
                    Moved moved, const Fall& fall = {}) {
    float added[2] = {};
    if (!first_step) exponentiate(weights, added, scores, to_log2, pause);
    if (first_step || __builtin_expect(__any_sync(ALL_LANES, too_large(weights, added, fall)), false)) {
      moved(follow_maximum(scores, to_log2, fall));
      exponentiate(weights, added, scores, to_log2, NoPause{});
    }
    UNROLL for (int r = 0; r < 2; ++r) sum[r] += added[r];
  }

 private:
  template <int N, int WORDS, class Pause>
  DEVICE void exponentiate(u32 (&words)[WORDS], float (&added)[2], const float (&scores)[N], ToLog2 to_log2,
                           Pause pause) const {
    float weights[N];
    UNROLL for (int i = 0; i < N; ++i) {
      const int r = i / 2 % 2;
      pause(i, added);
      weights[i] = fast_exp2(fmaf(scores[i], to_log2.scale, to_log2.offset[r] - shift[r]));
      added[r] = i == 2 * r ? weights[i] : added[r] + weights[i];
    }
    to_operand(words, weights);
  }

  // An FP8 weight saturates at code 0x7e. No 16-bit one is larger than their sum.
  template <int WORDS>
  DEVICE static bool too_large(const u32 (&words)[WORDS], const float (&added)[2], const Fall& fall) {
    if constexpr (ValueType::BITS == 16) return fmaxf(added[0], added[1]) > (1024 << PEAK);
    u32 carries = fall.word;
    UNROLL for (const u32 word : words) carries |= word + 0x02020202;
    return (carries & 0x80808080) != 0;
  }

  // Lowers a row's shift until its sum is `least_sum`, as far as the tile allows, and gives the factor. The tile's
  // largest weight is then a power of 2, so that equal weights round to themselves.
  DEVICE float lower_shift(int r, float least_sum, float of_tile) {
    const float share = quad_sum(sum[r]) * fast_reciprocal(least_sum);
    const float wanted = shift[r] + fast_log2(share), above = fmaxf(wanted - of_tile, 0.0f);
    const float next = !(share > 0 && share < 1) ? shift[r] : above < 32 ? of_tile + floorf(above) : wanted;
    return move_shift(r, next);
  }

  DEVICE float move_shift(int r, float next) {
    const float factor = fast_exp2(shift[r] - next);
    shift[r] = next;
    sum[r] *= factor;
    return factor;
  }

  template <int N>
  DEVICE Rescale follow_maximum(const float (&scores)[N], ToLog2 to_log2, const Fall& fall) {
    Rescale rescale;
    rescale.needed = true;
    float of_tile[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      float top[2];  // two chains run faster than one
      UNROLL for (int c = 0; c < N / 2; ++c) {
        top[c % 2] = c < 2 ? scores[fragment_index(r, c)] : fmaxf(top[c % 2], scores[fragment_index(r, c)]);
      }
      of_tile[r] = quad_max(fmaf(fmaxf(top[0], top[1]), to_log2.scale, to_log2.offset[r] - PEAK));
      rescale.factor[r] = move_shift(r, fmaxf(shift[r], of_tile[r]));
    }
    if (ValueType::BITS == 8 && __builtin_expect(fall.word != 0, false)) {
      UNROLL for (int r = 0; r < 2; ++r) rescale.factor[r] *= lower_shift(r, fall.least_sum(), of_tile[r]);
    }
    return rescale;
  }
};
