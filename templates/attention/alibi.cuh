// ALiBi: each head's logits fall with distance, at a slope of its own.
#pragma once
#include "common/params.h"
#include "ptx/memory.cuh"

DEVICE float alibi_slope(const AttentionParams& p, int head) {
  return p.slopes ? load(p.slopes + head) : DEFAULT_SLOPES[head];
}
