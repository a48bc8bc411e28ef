// ALiBi: each head's logits fall with distance, at a slope of its own.
#pragma once
#include "attention/fragment.cuh"
#include "common/address.cuh"
#include "common/params.h"

// For a thread's two rows.
struct Alibi {
  float slope[2];                    // in score units
  float offset[2] = {-0.0f, -0.0f};  // the part of the last tile's logits that `subtract` left out, in base 2

  DEVICE void set_slope(const AttentionParams& p, int r, int request, int head, float unit) {
    slope[r] = (p.slopes.data ? scale_of(p.slopes, request, head) : DEFAULT_SLOPES[head]) * fast_reciprocal(unit);
  }

  // Before its queries, a tile's bias is linear in the key. What a row's columns share is then left in `offset`, which
  // saves an instruction for each score. Hooks and a bias need whole logits, and after a softcap the branch costs more.
  template <int N> DEVICE void subtract(float (&scores)[N], const int (&q_pos)[2], int first_key, float to_log2) {
    if constexpr (!HOOKS && !BIAS && SOFTCAP == 0) {
      const int last_key = first_key + column_offset(N / 2 - 1);
      if (__builtin_expect(__all_sync(ALL_LANES, last_key <= min(q_pos[0], q_pos[1])), true)) {
        UNROLL for (int r = 0; r < 2; ++r) {
          offset[r] = slope[r] * (first_key - q_pos[r]) * to_log2;
          UNROLL for (int c = 0; c < N / 2; ++c) scores[fragment_index(r, c)] += slope[r] * column_offset(c);
        }
        return;
      }
    }
    UNROLL for (int r = 0; r < 2; ++r) {
      const float distance = static_cast<float>(q_pos[r] - first_key);
      offset[r] = 0;
      UNROLL for (int c = 0; c < N / 2; ++c) {
        scores[fragment_index(r, c)] -= slope[r] * fabsf(distance - column_offset(c));
      }
    }
  }
};
