#include "spec/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace attnjit::detail {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Dynamic NTK scaling raises the base until the slowest pair covers the context served.
double base_of(const PositionEncoding& rope) {
  if (!rope.scaling || rope.scaling->rope_type != RopeType::dynamic) return rope.theta;
  const double dim = *rope.dim;
  const double context = *rope.scaling->original_max_position_embeddings;
  const double excess = std::max(*rope.max_positions / context - 1, 0.0);
  return rope.theta * std::pow(*rope.scaling->factor * excess + 1, dim / (dim - 2));
}

/// Llama 3 keeps the pairs that turn often in the original context, stretches the slow ones, and blends in between.
double llama3_stretch(const RopeScaling& scaling, double radians) {
  const double turns = *scaling.original_max_position_embeddings * radians / turn;
  const double band = std::max(*scaling.high_freq_factor - *scaling.low_freq_factor, 1e-9);
  return 1 - std::clamp((turns - *scaling.low_freq_factor) / band, 0.0, 1.0);
}

/// YaRN does the same, but its blend is linear in the index of the pair.
double yarn_stretch(const PositionEncoding& rope, int pair) {
  const RopeScaling& scaling = *rope.scaling;
  const auto pair_that_makes = [&](double turns) {
    return *rope.dim * std::log(*scaling.original_max_position_embeddings / (turns * turn)) /
           (2 * std::log(rope.theta));
  };
  double first = pair_that_makes(*scaling.beta_fast);
  double last = pair_that_makes(*scaling.beta_slow);
  if (*scaling.truncate) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, *rope.dim - 1.0);
  return std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

double scaled(const PositionEncoding& rope, int pair, double radians) {
  const RopeScaling& scaling = *rope.scaling;
  switch (scaling.rope_type) {
    case RopeType::linear:
      return radians / *scaling.factor;
    case RopeType::llama3:
      return std::lerp(radians, radians / *scaling.factor, llama3_stretch(scaling, radians));
    case RopeType::yarn:
      return std::lerp(radians, radians / *scaling.factor, yarn_stretch(rope, pair));
    case RopeType::longrope: {
      const bool extended = *rope.max_positions > *scaling.original_max_position_embeddings;
      return radians / (extended ? scaling.long_factor : scaling.short_factor)[pair];
    }
    case RopeType::proportional:
      return pair + 1 <= *scaling.partial_rotary_factor * *rope.dim / 2 ? radians / *scaling.factor : 0;
    case RopeType::dynamic:
      break;
  }
  return radians;
}

}  // namespace

RopeFrequencies rope_frequencies(const PositionEncoding& rope) {
  RopeFrequencies frequencies{.radians = {}, .factor = rope.scaling ? *rope.scaling->attention_factor : 1};
  const double base = base_of(rope);
  for (int pair = 0; pair < *rope.dim / 2; ++pair) {
    const double radians = std::pow(base, -2.0 * pair / *rope.dim);
    frequencies.radians.push_back(rope.scaling ? scaled(rope, pair, radians) : radians);
  }
  return frequencies;
}

bool depends_on_length(const PositionEncoding& rope) {
  return rope.scaling &&
         (rope.scaling->rope_type == RopeType::dynamic || rope.scaling->rope_type == RopeType::longrope);
}

double yarn_magnitude(double factor, double mscale) { return factor <= 1 ? 1 : 0.1 * mscale * std::log(factor) + 1; }

}  // namespace attnjit::detail
