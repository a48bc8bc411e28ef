// RoPE angles. Turns are fixed-point, so whole ones drop out exactly and position 2^20 is as accurate as position 1.
#pragma once
#include "ptx/math.cuh"

struct Rotation {
  float cosine, sine;

  DEVICE void apply(float& x, float& y) const {
    const float turned = x * cosine - y * sine;
    y = y * cosine + x * sine;
    x = turned;
  }
};

// `turns` is a pair's entry of ROPE_TURNS.
DEVICE Rotation rotation_at(int position, u64 turns) {
  constexpr float RADIANS_PER_UNIT = 6.283185307179586f / 4294967296.0f;
  const int fraction = static_cast<int>(static_cast<u64>(i64{position}) * turns >> 32);
  const float angle = static_cast<float>(fraction) * RADIANS_PER_UNIT;
  return {ROPE_FACTOR * fast_cos(angle), ROPE_FACTOR * fast_sin(angle)};
}
